"""Travel times to facilities, catchments and the choice of new sites."""
