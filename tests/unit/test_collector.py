"""The collector's model against a step-by-step collector that works in random order."""

import random

import pytest

from kstale.deletion.collector import Edge, Fate, Member, Policy, predict
from kstale.support.cycles import find_cycles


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
def test_every_order_of_work_ends_in_a_predicted_state(policy):
    chance = random.Random(1)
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
        for _ in range(8):
            for uid, fate in simulate(members, policy, held, chance).items():
                assert fate in fates[uid], (uid, members, held)


def test_cycles_are_exactly_the_nodes_that_reach_themselves():
    chance = random.Random(2)
    for _ in range(300):
        edges = {a: [b for b in "abcdefg" if chance.random() < 0.2] for a in "abcdefg"}
        reach = {a: set(bs) for a, bs in edges.items()}
        for _ in edges:
            reach = {a: bs.union(*(reach[b] for b in bs)) for a, bs in reach.items()}
        expected = {frozenset(b for b in reach[a] if a in reach[b]) for a in edges if a in reach[a]}
        assert set(map(frozenset, find_cycles(edges, edges.get))) == expected
