from urban_assets.cli.main import urban

urban(prog_name="urban")
