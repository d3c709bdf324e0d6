"""Which edition each drone is offered, in memory."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uav_runtime.common.errors import UserError
from uav_runtime.edge.offers.editions import FORGET_AFTER, Editions, WorkloadVersion
from uav_runtime.protocol import notes
from uav_runtime.protocol.offers import ACTOR, Content, Expected, File, Holdings, OfferList, earlier_names


def file(number):
    return File(f"{number:064x}", 10**8)


def version(threshold, model=None):
    mark = f"{hash((threshold, model or 0)) % 2**32:08x}".ljust(64, "0")
    return WorkloadVersion(Content({"threshold": threshold}, model and file(model)), Expected(mark, mark, {}))


def edge_with(home="van", editions=None, **thresholds):
    editions = editions or Editions()
    editions.publish({name: version(threshold) for name, threshold in thresholds.items()}, home)
    return editions


class Drone:
    def __init__(self, name="drone-1"):
        self.name, self.taken = name, {}

    def meet(self, edge, lost=()):
        """It takes all that it is offered."""
        holdings = Holdings({name: each.edition for name, each in self.taken.items()}, list(lost))
        edge.hear(self.name, holdings)
        answer = notes.decode(notes.encode(edge.answer(holdings)), OfferList)
        self.taken |= answer.offers
        edge.hear(self.name, Holdings({name: each.edition for name, each in self.taken.items()}))
        return answer

    @property
    def thresholds(self):
        return {name: each.content.settings["threshold"] for name, each in self.taken.items() if each.content}


@pytest.fixture
def flown():
    """An edge that went from 0.5 to 0.7, a drone that followed, and the edge as it was before."""
    edge, drone = edge_with(detect=0.5), Drone()
    drone.meet(edge)
    earlier = copy.deepcopy(edge)
    drone.meet(edge_with(editions=edge, detect=0.7))
    return edge, drone, earlier


def test_a_drone_that_is_up_to_date_is_offered_nothing_in_a_few_bytes(flown):
    edge, drone, _ = flown
    assert notes.encode(drone.meet(edge_with(editions=edge, detect=0.7))) == b"\x80"


def test_a_drone_that_was_off_catches_up_over_many_changes():
    edge, drone = edge_with(detect=0.5), Drone()
    drone.meet(edge)
    for step in range(100):
        edge_with(editions=edge, detect=step / 100)
    assert list(drone.meet(edge).offers) == ["detect"]
    assert drone.thresholds == {"detect": 0.99}


def test_the_operator_can_go_back_to_earlier_files_at_the_same_edge(flown):
    edge, drone, _ = flown
    drone.meet(edge_with(editions=edge, detect=0.5))
    assert drone.thresholds == {"detect": 0.5}


@pytest.mark.parametrize("state", ["none", "an old copy", "a new copy"])
def test_a_spare_with_older_files_turns_no_drone_back_until_the_operator_insists(flown, state):
    edge, drone, earlier = flown
    spare = edge_with("spare", {"none": None, "an old copy": earlier, "a new copy": edge}[state], detect=0.5)
    assert drone.meet(spare) == OfferList(kept=["detect"])
    for threshold in (0.1, 0.2, 0.3, 0.5):  # However often it is changed, it is not later.
        assert drone.meet(edge_with("spare", spare, detect=threshold)) == OfferList(kept=["detect"])
    spare.insist()
    assert not drone.meet(spare).kept
    assert drone.thresholds == {"detect": 0.5}


def test_insisting_once_gives_no_power_over_later_changes(flown):
    edge, drone, _ = flown
    spare = edge_with("spare", detect=0.5)
    drone.meet(spare)
    spare.insist()
    drone.meet(spare)
    assert drone.meet(edge).kept == ["detect"]
    edge.insist()
    drone.meet(edge)
    assert drone.meet(spare) == OfferList(kept=["detect"])


def test_a_spare_with_the_same_files_takes_over_with_the_drones_that_were_off():
    edge, flying, off = edge_with(detect=0.5), Drone(), Drone("drone-2")
    off.meet(edge)
    flying.meet(edge_with(editions=edge, detect=0.7))
    spare = edge_with("spare", detect=0.7)
    assert flying.meet(spare) == OfferList()
    edge_with("spare", spare, detect=0.8)
    for drone in (flying, off):
        drone.meet(spare)
        assert drone.thresholds == {"detect": 0.8}
    assert flying.meet(edge).kept == ["detect"]


def test_a_workload_is_withdrawn_by_its_edge_but_not_by_a_spare_that_lacks_it(flown):
    edge, drone, _ = flown
    assert drone.meet(edge_with("spare")) == OfferList(kept=["detect"])
    drone.meet(edge_with(editions=edge))
    assert drone.thresholds == {}
    assert drone.meet(edge_with("spare")) == OfferList()
    assert Drone("drone-2").meet(edge) == OfferList()


def test_what_a_drone_has_lost_is_offered_again(flown):
    edge, drone, _ = flown
    assert list(drone.meet(edge, lost=["detect"]).offers) == ["detect"]


def test_a_retry_is_a_new_edition_only_of_what_some_drone_lacks():
    edge, drone = edge_with(detect=0.5, anomaly=0.5), Drone()
    drone.meet(edge)
    edge_with(editions=edge, detect=0.7, anomaly=0.5)
    failed = edge.items["detect"].offered().edition
    edge.retry()
    offers = drone.meet(edge).offers
    assert list(offers) == ["detect"] and offers["detect"].edition.id != failed.id


def test_leave_to_use_lte_outlasts_a_new_threshold_but_not_a_new_model():
    edge, allowed = Editions(), []
    edge.publish({"detect": version(0.5, model=1)}, "van")
    edge.allow_lte()
    for each in (version(0.7, model=1), version(0.7, model=2)):
        edge.publish({"detect": each}, "van")
        allowed.append(Drone().meet(edge).offers["detect"].over_lte)
    assert allowed == [True, False]


def test_a_replaced_workload_is_run_for_as_long_as_a_drone_is_heard_to_hold_it(flown):
    edge, drone, _ = flown
    held = Holdings({"detect": drone.taken["detect"].edition})
    for step in range(2 * FORGET_AFTER):
        edge.hear(drone.name, held)
        assert edge_with(editions=edge, detect=step / 100).earlier[0] == ("detect", version(0.7))
        assert edge.earlier[1:] == [("detect", version((step - 1) / 100))][:step]  # which it may just have taken
    for _ in range(FORGET_AFTER + 1):
        edge_with(editions=edge, detect=0.9)
    assert edge.earlier == []


def test_an_earlier_workload_stands_in_only_for_the_same_fingerprint():
    edge = {"detect": "b" * 64, "detect@aaaaaaaa": "a" * 64}
    assert earlier_names({"detect": "a" * 64}, edge) == {"detect": "detect@aaaaaaaa"}
    assert earlier_names({"detect": "b" * 64}, edge) == earlier_names({"detect": "a" * 63 + "c"}, edge) == {}


def test_actors_are_installed_and_rolled_back_in_order_and_a_spare_without_one_changes_nothing():
    edge, drone, flown = Editions(), Drone(), []
    for step in (lambda: edge.install_actor(file(1)), lambda: edge.install_actor(file(2)), *[edge.roll_back_actor] * 2):
        step()
        flown.append(drone.meet(edge).offers[ACTOR].content)
        assert drone.meet(Editions()) == OfferList()
    assert flown == [Content(model=file(1)), Content(model=file(2)), Content(model=file(1)), None]
    with pytest.raises(UserError, match="nothing to roll back"):
        edge.roll_back_actor()


def test_installing_an_actor_at_a_spare_overrules_the_actor_and_nothing_else(flown):
    edge, drone, _ = flown
    edge.install_actor(file(2))
    drone.meet(edge)
    spare = edge_with("spare", detect=0.5)
    drone.meet(spare)
    spare.install_actor(file(1))
    answer = drone.meet(spare)
    assert (list(answer.offers), answer.kept) == ([ACTOR], ["detect"])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["change", "copy", "meet", "meet a spare"]), st.integers(0, 2)), max_size=30))
def test_no_spare_that_nobody_changed_turns_a_drone_back(steps):
    """The main edge's thresholds only rise, so a fall is a turn back."""
    threshold, drones, spares = 1, [Drone(str(number)) for number in range(3)], [edge_with("spare", detect=0)]
    edge = edge_with(detect=threshold)
    for drone in drones:
        drone.meet(edge)
    for step, number in steps:
        drone = drones[number]
        before = drone.thresholds["detect"]
        if step == "change":
            edge_with(editions=edge, detect=(threshold := threshold + 1))
        elif step == "copy":  # with the state folder or without, and the files of now or of before
            spares.append(edge_with("spare", copy.deepcopy(edge) if number else None, detect=threshold - number // 2))
        else:
            drone.meet(edge if step == "meet" else spares[number * 7 % len(spares)])
            assert drone.thresholds["detect"] >= (threshold if step == "meet" else before)
