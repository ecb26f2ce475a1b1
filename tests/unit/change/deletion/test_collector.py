"""The collector's model against a step-by-step collector that works in random order."""

import random
from collections import defaultdict

import pytest

from kstale.change.deletion.collector import Edge, Member, predict
from kstale.model.reports.delete import Fate, Policy
from kstale.model.support.cycles import find_cycles

MOST_OVERCAUTIOUS = {Policy.BACKGROUND: 0.01, Policy.ORPHAN: 0, Policy.FOREGROUND: 0.035}


def simulate(members, policy, held, chance):
    references = {uid: {e.owner: e.blocks for e in m.edges} for uid, m in members.items()}
    deleting, orphaned = {"0": policy}, set()

    def dependents(owner):
        return [uid for uid, owners in references.items() if owner in owners]

    def step(uid):
        own = references[uid]
        if deleting.get(uid) is Policy.ORPHAN:
            for dependent in dependents(uid):
                del references[dependent][uid]
                orphaned.add(dependent)
            deleting[uid] = Policy.BACKGROUND
        elif deleting.get(uid) is Policy.FOREGROUND:
            if not any(references[dependent][uid] for dependent in dependents(uid)):
                deleting[uid] = Policy.BACKGROUND
        elif uid in deleting:
            if uid not in held:
                del references[uid]
        elif own:
            waiting = [
                owner
                for owner in own
                if owner in references and deleting.get(owner) is Policy.FOREGROUND
            ]
            if solid := [owner for owner in own if owner in references and owner not in waiting]:
                references[uid] = {owner: own[owner] for owner in solid}
            elif waiting and dependents(uid):
                if any(
                    deleting.get(dependent) is Policy.FOREGROUND for dependent in dependents(uid)
                ):
                    references[uid] = dict.fromkeys(own, False)
                deleting[uid] = Policy.FOREGROUND
            else:
                deleting[uid] = members[uid].own_policy

    before = None
    while before != (before := repr((references, deleting))):
        for uid in chance.choices(list(members), k=8) + chance.sample(list(members), len(members)):
            if uid in references:
                step(uid)
    survivors = {uid: Fate.ORPHANED if uid in orphaned else Fate.KEPT for uid in references}
    return (
        dict.fromkeys(members, Fate.DELETED)
        | survivors
        | {u: Fate.BLOCKED for u in deleting if u in references}
    )


@pytest.mark.parametrize("policy", Policy)
def test_the_prediction_is_the_states_that_orders_of_work_end_in(policy):
    chance, objects, overcautious = random.Random(1), 0, 0
    for _ in range(400):
        uids = [str(number) for number in range(chance.randint(2, 8))]
        members = {}
        for position, uid in enumerate(uids):
            pool = uids if chance.random() < 0.15 else uids[:position]
            owners = chance.sample(pool, min(len(pool), chance.choice([1, 1, 2, 3])))
            own = chance.choices(list(Policy), [8, 1, 1])[0]
            members[uid] = Member([Edge(owner, chance.random() < 0.6) for owner in owners], own)
        held = {uid for uid in uids if chance.random() < 0.25}
        fates = predict(members, {"0": policy}, held).fates
        seen = defaultdict(set)
        for _ in range(8 if all(len(each) == 1 for each in fates.values()) else 80):
            for uid, fate in simulate(members, policy, held, chance).items():
                seen[uid].add(fate)
        assert all(seen[uid] <= fates[uid] for uid in uids), (members, held)
        objects += len(uids)
        overcautious += sum(seen[uid] != fates[uid] for uid in uids)
    print(f"{policy}: {overcautious} of {objects} have a predicted fate that no run reached")
    # The model may be unsure where the collector is not, once a foreground delete is involved.
    assert overcautious <= objects * MOST_OVERCAUTIOUS[policy]


def test_without_the_foreground_policy_the_prediction_is_exact():
    chance = random.Random(3)
    for policy in [Policy.BACKGROUND, Policy.ORPHAN] * 200:
        uids = [str(number) for number in range(chance.randint(2, 8))]
        members = {
            uid: Member([Edge(o) for o in chance.sample(uids, chance.choice([0, 1, 2]))])
            for uid in uids
        }
        held = {uid for uid in uids if chance.random() < 0.25}
        ended = simulate(members, policy, held, chance)
        assert predict(members, {"0": policy}, held).fates == {u: {f} for u, f in ended.items()}


def test_cycles_are_exactly_the_nodes_that_reach_themselves():
    chance = random.Random(2)
    for _ in range(300):
        edges = {a: [b for b in "abcdefg" if chance.random() < 0.2] for a in "abcdefg"}
        reach = {a: set(bs) for a, bs in edges.items()}
        for _ in edges:
            reach = {a: bs.union(*(reach[b] for b in bs)) for a, bs in reach.items()}
        expected = {frozenset(b for b in reach[a] if a in reach[b]) for a in edges if a in reach[a]}
        assert set(map(frozenset, find_cycles(edges, edges.get))) == expected
