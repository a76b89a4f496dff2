"""`urban backup` leaves out variants."""

from tests.support import run_cli, write_inbox_file, write_settings
from urban_assets.landing.backup import create_backup
from urban_assets.landing.variants import RECORD_FILE_NAME, get_variant_directory
from urban_resources.atomic import write_text
from urban_resources.home import Home


def test_backup_omits_variants(home, tmp_path_factory):
    write_settings(home, "a")
    records = "user_id,time,lon,lat\nu1,2019-04-01 12:00,118.8,32\n"
    write_inbox_file(home, "a", "signalling/day.csv", records)
    run_cli(home, "run", "--until", "raw_mps")
    write_text(get_variant_directory(home, "a", "trial") / RECORD_FILE_NAME, "{}")
    backup = Home(tmp_path_factory.mktemp("backup"))
    assert not create_backup(home, backup.root).problems
    assert (backup.get_city_directory("a") / "ledger.json").exists()
    assert not get_variant_directory(backup, "a", "trial").exists()
