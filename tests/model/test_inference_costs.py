from dataclasses import replace

from augray.publish.inference_costs import build_timing_tasks, create_cost_estimator
from augray.storage.artifact_store import Artifact, ArtifactStore, make_backbone_key
from augray.storage.manifest import CandidateRecord, Origin, SweepManifest


def store_member(member, store):
    """Store `member` as a finished trial, and return a record with the fields that costs depend on."""
    trial_key, weights_key = f"trials/{member.name}", f"weights/{member.weights.name}"
    store.put_file(make_backbone_key(member.backbone.digest), member.backbone.file)
    store.put_file(weights_key, member.weights)
    store.put(trial_key, Artifact(metadata={"weights": weights_key}))
    return CandidateRecord.model_construct(
        name=member.name,
        settings={"size": member.size},
        recipe=member.recipe,
        backbone=member.backbone.name,
        backbone_digest=member.backbone.digest,
        preprocessing=member.preprocessing,
        views=member.views,
        shippable=True,
        origin=Origin(directory="", store=store.location),
        trial_keys=[[trial_key]],
    )


def test_costs_are_additive_except_for_probes_that_share_a_backbone(saved_model, tmp_path):
    probe, dihedral_probe, *_ = members = saved_model.members
    variants = [replace(dihedral_probe, name="second_probe", views="none"), replace(probe, name="flips", views="flips")]
    store = ArtifactStore(tmp_path)
    manifest = SweepManifest.model_construct(candidates=[store_member(member, store) for member in members + variants])
    assert create_cost_estimator(manifest, store) is None
    for task in build_timing_tasks(manifest):
        task.run(store)
    estimate_cost = create_cost_estimator(manifest, store)

    def estimate_seconds(*names):
        return estimate_cost(names)[0]

    separate_seconds = estimate_seconds("probe") + estimate_seconds("dihedral_probe") / 8
    assert estimate_seconds("probe", "second_probe") < separate_seconds
    assert estimate_seconds("flips") == 4 * estimate_seconds("probe") > 0
    assert estimate_seconds("fast", "paper") == estimate_seconds("fast") + estimate_seconds("paper")
    _, byte_count = estimate_cost([member.name for member in members])
    assert byte_count == sum(file.stat().st_size for file in (saved_model.directory / "weights").iterdir())
