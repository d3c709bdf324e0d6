"""The numbering's invariants, whatever is matched, judged and split, and whenever a spare edge hears of it."""

from itertools import combinations

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from uav_runtime.report.finds.ledger import FindLedger
from uav_runtime.report.storage.decided import Judged, Merged, Noted, Numbered, PictureKey, Stamp

SMALL = st.integers(0, 7)
STEP = st.tuples(st.sampled_from("ppppmmsssjjjn"), SMALL, SMALL, st.booleans())
STEPS = st.lists(STEP, min_size=8, max_size=30)


class Edge:
    """It proposes what it likes, allowed or not, and notes what must hold ever after."""

    def __init__(self, series=0, known=()):
        self.ledger, self.log, self.series = FindLedger(known, series), [], series
        self.given, self.apart, self.dismissable = [], [], set()

    def decide(self, decision):
        self.log.append((Stamp(bool(self.series), self.series, len(self.log)), msgspec.msgpack.encode(decision)))
        self.ledger.apply(decision)

    def new_number(self):
        self.given.append(self.ledger.next_number(max(self.given, default=0)))
        return self.given[-1]

    def take(self, kind, one, other, matched):
        ledger, known = self.ledger, list(self.ledger.numbers)
        if kind == "p" or not known:
            task = one if self.series and matched else len(self.log) + 100 * self.series
            key = PictureKey("drone-1", "run", task, 1 + task % 2)
            picks = (one, other)[: key.detections]
            numbers = [known[pick % len(known)] if known and pick > 2 else self.new_number() for pick in picks]
            self.dismissable |= {(key, 0)} if matched else set()
            return self.decide(Numbered(key, numbers, [0] * matched))
        number, another = known[one % len(known)], known[other % len(known)]
        entry = ledger.entry(number)
        if kind == "m":
            self.dismissable |= set(entry.members.items()) if matched and len(entry.members) == 1 else set()
            self.decide(Merged(number, another, matched))
        elif kind == "j":
            verdict = ["dismissed", "dismissed", "kept", None][other % 4]
            self.dismissable |= set(entry.members.items()) if verdict == "dismissed" else set()
            self.decide(Judged(number, verdict, len(entry.members)))
        elif kind == "n":
            self.decide(Noted(number, str(other)))
        elif len(members := list(entry.members.items())) > 1:
            cut = 1 + other % (len(members) - 1)
            going, staying = (members[:cut], members[cut:])[:: 1 if matched else -1]
            split = ledger.split(entry, going)
            self.given += [each for each in split.numbers if each not in known]
            self.apart += [(a, b) for a in going for b in staying]
            self.decide(split)
        return None


def finds(ledger):
    entries = {ledger.entry(number) for number in ledger.numbers}
    return {each.numbers[0]: (each.numbers, each.members, each.verdict, each.note) for each in entries}


def holder(ledger, sighting):
    return ledger.entries(sighting[0])[sighting[1]]


def check(ledger, given_numbers):
    entries = {ledger.entry(number) for number in ledger.numbers}
    assert len(set(given_numbers)) == len(given_numbers)
    assert sorted(number for each in entries for number in each.numbers) == sorted(ledger.numbers)
    assert all(number in ledger.entry(number).numbers for number in given_numbers)
    assert all(holder(ledger, sighting) is each for each in entries for sighting in each.members.items())
    assert all(a.members.items().isdisjoint(b.members.items()) for a, b in combinations(entries, 2))


@given(STEPS)
@settings(max_examples=80, derandomize=True, deadline=None)
def test_one_edge_keeps_every_number_verdict_and_split(steps):
    edge = Edge()
    ledger = edge.ledger
    for step in steps:
        judged = {at: each[2] for each in finds(ledger).values() for at in each[1].items() if each[2]}
        edge.take(*step)
        check(ledger, edge.given)
        assert all(ledger.entry(number).members for number in edge.given)
        assert all(holder(ledger, one) is not holder(ledger, other) for one, other in edge.apart)
        if step[0] not in "js":
            assert all(holder(ledger, at).verdict == verdict for at, verdict in judged.items())
        dismissed = {at for each in finds(ledger).values() for at in each[1].items() if each[2] == "dismissed"}
        assert dismissed <= edge.dismissable
    assert finds(FindLedger(edge.log[::-1])) == finds(ledger)


@given(STEPS, STEPS, st.randoms(use_true_random=False))
@settings(max_examples=80, derandomize=True, deadline=None)
def test_a_spare_that_hears_late_gives_no_number_twice_and_undoes_no_split(before, after, random):
    first = Edge()
    for step in before:
        first.take(*step)
    spare = Edge(73, [each for each in first.log if random.random() < 0.6])
    for step in after:
        spare.take(*step)
    check(spare.ledger, spare.given)
    both = first.log + spare.log
    random.shuffle(both)
    whole = FindLedger(both, 73)
    check(whole, first.given + spare.given)
    assert whole.next_number() not in whole.numbers
    assert all(holder(whole, one) is not holder(whole, other) for one, other in first.apart)
    assert finds(whole) == finds(FindLedger(first.log + spare.log, 73))
