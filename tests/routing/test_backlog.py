"""The backlog's promises, as a team would meet them in flight."""

import pytest

from tests.routing.sweeping import SIZE, Sweep, still_at
from uav_runtime.routing.ahead import STEP_S, STEPS, Ahead
from uav_runtime.routing.backlog.rules import BASELINES
from uav_runtime.routing.cost import Weights
from uav_runtime.routing.routes import LOCAL, LTE, WIFI
from uav_runtime.scheduling.sharing import Sharing
from uav_runtime.scheduling.shortest import ShortestFirst
from uav_runtime.scheduling.turns import Claim, TurnKeeper


def test_on_wifi_every_picture_is_examined_once_and_lte_is_not_used():
    sweep = Sweep(wifi_mbps=40, lte_mbps=20)
    sweep.fly(60)
    sweep.wait(10)
    assert sweep.exactly_once() and sweep.sent[LTE] == 0


def test_without_wifi_the_board_does_most_and_light_copies_keep_the_rest_on_time():
    sweep = Sweep(lte_mbps=10)
    sweep.fly(200)
    assert sweep.longest_unseen_s(until=160) <= 30
    light = [task for task in sweep.answers if task.light]
    assert 5 < len(light) < 22 and all(task.route == LTE for task in light)
    assert sweep.sent[LTE] < 0.1 * SIZE * len(sweep.pictures)


def test_with_only_lte_the_backlog_ends_on_board():
    sweep = Sweep(lte_mbps=10)
    sweep.fly(100)
    sweep.wait(40)
    sent = sweep.sent[LTE]
    assert 0 < sweep.router.backlog.needs_s(sweep.now) == pytest.approx(6 * sweep.router.backlog.pictures)
    sweep.finish()
    assert sweep.exactly_once() and sweep.sent[LTE] == sent


def test_free_data_sends_everything_at_once():
    sweep = Sweep(lte_mbps=40, weights=Weights(0.5, 0.0025, 0.0))
    sweep.fly(60)
    sweep.wait(8)
    assert sweep.exactly_once() and not any(task.light for task in sweep.answers)


def test_a_workload_may_refuse_light_copies():
    sweep = Sweep(lte_mbps=20, light=[])
    sweep.fly(120)
    assert sweep.sent[LTE] and not any(task.light for task in sweep.answers)
    assert sweep.longest_unseen_s(until=80) <= 30


def test_a_picture_that_shrinks_well_needs_no_light_copy():
    sweep = Sweep(lte_mbps=20, shrinkable=["look"])
    sweep.fly(120)
    over_lte = [task for task in sweep.answers if task.route == LTE]
    assert over_lte and all(task.size == SIZE / 10 and not task.light for task in over_lte)


def test_a_board_too_slow_for_any_first_look_makes_copies_instead():
    sweep = Sweep(lte_mbps=10, local_s=200)
    sweep.add(still_at(-500))
    sweep.finish()
    sweep.router.new_flight(sweep.now)
    sweep.fly(30)
    sweep.wait(30)
    assert sweep.router.backlog.late_m2(sweep.now) == 0
    sweep.finish()
    assert sweep.exactly_once()


def test_late_ground_is_counted_and_goes_first_when_wifi_returns():
    sweep = Sweep(local_s=20)
    sweep.fly(100)
    assert 20_000 < sweep.router.backlog.late_m2(sweep.now) < 70_000  # of 96,000, with the last 30 s not yet due
    sweep.radio(WIFI, 40)
    sweep.wait(25)
    assert sweep.router.backlog.late_m2(sweep.now) < 4800 and sweep.router.backlog.pictures  # One may be on board.


def test_with_no_radio_the_board_gives_up_the_first_look_that_shows_least_ground_alone():
    sweep = Sweep(local_s=6.5)
    sweep.add(still_at(-500))
    sweep.wait(20)
    pictures = [sweep.add(still_at(north_m)) for north_m in (0, 100, 115, 170, 300)]
    sweep.wait(30)
    assert all(picture.first_look for picture in pictures)
    assert [picture for picture in pictures if picture not in sweep.answered_at] == [pictures[2]]


def test_the_newest_spare_picture_goes_first():
    sweep = Sweep(local_s=3)
    sweep.fly(60)
    sweep.wait(10)
    waiting, seen = [picture for picture in sweep.pictures if picture.ticket], len(sweep.answers)
    sweep.radio(WIFI, 40)
    sweep.wait(2)
    assert sweep.answers[seen].picture is waiting[-1]


def test_a_spare_picture_makes_way_for_a_client_on_board_and_on_the_radio():
    sweep = Sweep(wifi_mbps=8)
    for _ in range(6):
        sweep.add(age_s=None, looked=True)
    sweep.wait(8)
    assert sweep.router.local.running.spare and sweep.router.link(WIFI).queue[0].spare
    on_board, on_wifi = sweep.submit(6.5, LOCAL), sweep.submit(4.0, WIFI)
    sweep.wait(7)
    assert on_board.status == on_wifi.status == "ok"
    sweep.finish()
    assert sweep.exactly_once()


@pytest.mark.parametrize(("local_s", "keeps_up"), [(0.5, True), (3.0, False)])
def test_in_flight_only_a_board_with_time_and_heat_to_spare_takes_the_other_pictures(local_s, keeps_up):
    sweep = Sweep(local_s=local_s)
    sweep.fly(100)
    assert sweep.longest_unseen_s(until=70) <= 30
    assert sweep.router.backlog.pictures < 5 if keeps_up else sweep.router.backlog.pictures > 20


def test_wifi_that_comes_back_takes_over_a_light_copy():
    sweep = Sweep(wifi_mbps=30, lte_mbps=1)
    sweep.radio(WIFI, 0)
    while not sweep.router.link(LTE).queue:
        sweep.fly(2)
    copy = sweep.router.link(LTE).queue[0]
    sweep.radio(WIFI, 30)
    sweep.wait(20)
    assert copy.light and copy.status == "ok" and copy.acked[WIFI] > copy.acked[LTE]


def test_wifi_that_comes_back_at_a_trickle_makes_no_ground_late():
    sweep = Sweep(wifi_mbps=40, lte_mbps=20)
    sweep.fly(20)
    sweep.radio(WIFI, 0)
    sweep.fly(60)
    sweep.radio(WIFI, 0.3)
    sweep.fly(70)
    assert sweep.longest_unseen_s(until=110) <= 30


def test_a_new_flight_looks_at_the_same_ground_again():
    sweep = Sweep(local_s=10)
    for new_flight in (True, False, True):
        if new_flight:
            sweep.router.new_flight(sweep.now)
        picture = sweep.add(still_at(0.0))
        sweep.wait(15)
        assert picture.first_look == new_flight


def test_old_and_restored_pictures_spend_no_data():
    sweep = Sweep(lte_mbps=20)
    looked = sweep.add(age_s=None, looked=True), sweep.add(age_s=None, looked=True)
    for age_s in (None, None, 3600.0, 3600.0):
        sweep.add(age_s=age_s)
    sweep.finish()
    assert sweep.exactly_once() and sweep.sent[LTE] == 0
    assert sweep.answers[-1].picture is looked[1]


def test_pictures_near_a_find_go_before_the_other_spare_ones():
    sweep = Sweep(local_s=3)
    sweep.fly(60)
    sweep.wait(12)
    seen = len(sweep.answers)
    sweep.router.found(sweep.answers[0].picture, sweep.now, (0.0, 400.0))
    sweep.radio(WIFI, 40)
    sweep.wait(2)
    assert abs(sweep.answers[seen].picture.place.imag - 400) <= 50


def test_a_picture_that_kills_workers_gets_three_tries():
    sweep = Sweep(local_s=1)
    sweep.outcome = lambda task: ("died", True)
    sweep.add()
    sweep.finish()
    assert [task.status for task in sweep.answers] == ["failed"] and len(sweep.put_back) == 2


def test_a_neighbour_stands_in_for_a_failed_picture():
    sweep = Sweep(local_s=1)
    sweep.outcome = lambda task: ("corrupt" if len(sweep.answers) == 3 else None, False)
    sweep.fly(60)
    failed = sweep.answers[3].picture
    assert sweep.answers[3].status == "failed"
    sweep.answered_at.pop(failed)
    assert sweep.longest_unseen_s(until=40) <= 30


def test_empty_pictures_are_routed_like_any_other(monkeypatch):
    monkeypatch.setattr("tests.routing.sweeping.SIZE", 0)
    sweep = Sweep(lte_mbps=10)
    sweep.fly(30)
    assert sweep.answers and sweep.router.backlog.needs_s(sweep.now)


def test_a_removed_picture_gets_no_answer():
    sweep = Sweep()
    running, waiting, kept = sweep.add(), sweep.add(), sweep.add()
    sweep.router.remove(running, sweep.now)
    sweep.router.remove(waiting, sweep.now)
    sweep.finish()
    assert [task.picture for task in sweep.answers] == [kept]


def test_with_a_map_it_sends_before_a_dead_patch():
    def share_looked_at(dead_from):
        sweep = Sweep(lte_mbps=10)
        for at in range(0, 100, 2):
            up = [float(at + step * STEP_S < dead_from) for step in range(STEPS)]
            sweep.router.link(LTE).ahead = Ahead(at, up, [1.25e6] * STEPS, [1.0] * STEPS)
            sweep.fly(2)
        return len(sweep.answers) / sum(picture.first_look or picture.looked for picture in sweep.pictures)

    assert share_looked_at(dead_from=100) > share_looked_at(dead_from=1000)


def test_the_baselines_send_less_in_turn_and_all_finish():
    sent = []
    for rules in BASELINES.values():
        sweep = Sweep(lte_mbps=30, weights=Weights(1, 0), rules=rules)
        sweep.fly(60)
        sweep.wait(10)
        sweep.finish()
        assert sweep.exactly_once()
        sent.append(sweep.sent[LTE])
    assert sent[0] > 1.5 * sent[1] > 3 * sent[2] > sent[3] == 0


def test_a_spare_picture_gets_the_shared_air_after_a_longer_first_look():
    class OneAtATime(Sharing):
        room = property(lambda self: 1, lambda self, measured: None)

    keeper = TurnKeeper(ShortestFirst(), OneAtATime())
    keeper.claim("spare", Claim(1, upload_s=1.0, slack_s=3600.0), 0, 0.0, 0.0)
    verdicts = keeper.claim("first look", Claim(1, upload_s=5.0, slack_s=30.0), 0, 0.0, 0.1)
    assert [verdict.drone for verdict in verdicts if verdict.wait_s] == ["spare"]
