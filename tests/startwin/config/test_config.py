from pathlib import Path

from startwin.config.compose import ConfigRequest
from startwin.reference import configuration_reference


def test_later_sources_win(tmp_path):
    run = ConfigRequest("paper", sets=["vehicles.users=3", "radio.power_dbm=21", "surface.elements=16"]).resolve()
    (tmp_path / "a.toml").write_bytes(
        '\ufeffsite = "my site"\r\n[radio]\r\npower_dbm = 22\r\n[surface]\r\nelements = 25\r\n'.encode()
    )
    config = ConfigRequest(config=tmp_path / "a.toml", sets=["surface.elements=36"]).resolve(run)
    assert (config.channel.blockage, config.vehicles.users, config.radio.power_dbm, config.surface.elements) == (
        "direct",
        3,
        22,
        36,
    )
    assert config.site == str(tmp_path / "my site")
    assert ConfigRequest(config=tmp_path / "a.toml", site="other").resolve().site == "other"


def test_another_preset_keeps_only_what_the_run_changed():
    config = ConfigRequest("urban").resolve(ConfigRequest("paper", sets=["vehicles.users=3"]).resolve())
    assert config == ConfigRequest(sets=["vehicles.users=3"]).resolve()


def test_one_key_of_a_link_law_leaves_the_others():
    law = ConfigRequest(sets=["channel.direct.blocked.exponent=4"]).resolve().channel.direct.blocked
    assert (law.exponent, law.rician, law.extra_loss_db) == (4, 0.08, 20)


def test_the_energy_limit_scales_with_the_episode():
    assert ConfigRequest(sets=["episode.slots=60"]).resolve().episode_limits["energy_j"] == 10_200


def test_the_documented_reference_is_current():
    """To renew it: python -m startwin.reference > docs/configuration.md"""
    assert (Path(__file__).parents[3] / "docs/configuration.md").read_text(
        encoding="utf-8"
    ) == configuration_reference()
