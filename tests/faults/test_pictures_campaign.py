"""A few of the faults of `python -m benchmarks.campaign.pictures`."""

import pytest

from benchmarks.campaign.pictures import PictureCampaign

FAULTS = [
    "drone: disk full",
    "edge: killed writing a fetched picture",
    "drone: killed writing a copy",
    "edge: page killed",
    "drone: both radios cut",
    "edge: disk full",
]


@pytest.mark.timeout(600)
def test_no_cut_kill_or_full_disk_loses_a_picture_a_find_a_verdict_or_a_log(tmp_path):
    campaign = PictureCampaign(tmp_path, seed=1)
    wrong = campaign.run(FAULTS)
    assert not any(wrong.values()), wrong
    assert len(campaign.caused) >= 3 and campaign.before_the_order
