"""Sentences that say why a section is missing, and which input would add it."""

from urban_assets.publish.disclosure.publication import Publication
from urban_assets.translation import translate as _


def explain_missing_signalling(publication: Publication) -> str:
    if "signalling" not in publication.metadata.sources:
        return _("Mobile phone records in the folder signalling/ would add this.")
    return _("The signalling has too few people, or no complete date. More of it would add this.")


def explain_missing_patterns(publication: Publication) -> str:
    sources = publication.metadata.sources
    if "checkins" in sources or {"signalling", "venues"} <= sources:
        return _(
            "Too few people visit cultural venues often. Check-ins of more people or more dates, "
            "in the folder checkins/, would add this."
        )
    if "signalling" in sources:
        return _(
            "A list of venues in the folder venues/, or check-ins in checkins/, would add this."
        )
    return _("Check-ins at venues, in the folder checkins/, would add this.")
