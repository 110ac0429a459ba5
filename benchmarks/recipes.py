"""What the recipes' defaults rest on. Each study is one sweep for each directory of class directories, and resumes.

python -m benchmarks.recipes {backbones,agreement,passes} DATA... --out DIR [--folds N]
"""

import argparse
from pathlib import Path

import pandas as pd

import augray
from augray.data.files import find_images
from augray.methods import resolve_method
from augray.recipes.finetune.recipe import PaperRecipe

MAX_IMAGES_PER_CLASS = 200
SMALL_MODEL = "resnet18.tv_in1k"
BACKBONES = [SMALL_MODEL, "resnet50.tv_in1k", "convnext_tiny.fb_in22k"]
METHODS = ["dihedral", "app3", "dwt", "contour", "randaugment", "mixup"]
Entries = list[dict[str, object]]


def list_backbones_entries(image_count: int) -> Entries:
    rows = [("probe", model) for model in [*BACKBONES, "vit_small_patch14_dinov2.lvd142m"]]
    rows += [("fast", model) for model in BACKBONES]
    return [{"method": "none", "name": f"{recipe}/{model}", "recipe": recipe, "model": model} for recipe, model in rows]


def list_agreement_entries(image_count: int) -> Entries:
    """Does a probe gain from the methods that a fine-tune of the same backbone gains from?"""
    return [
        {"method": method, "name": f"{recipe}/{method}", "recipe": recipe, "model": SMALL_MODEL}
        for recipe in ("probe", "fast")
        for method in ["none", *METHODS]
    ]


def list_passes_entries(image_count: int) -> Entries:
    """`fast` with a tenth of the image passes of `paper`."""
    rows = image_count * (1 + len(resolve_method("app3", {}, copies=1).operations))
    tenth = {"name": "fast", "steps": PaperRecipe().count_steps(image_count, rows) // 10}
    return [
        {"method": method, "name": f"{name}/{method}", "recipe": recipe, "model": SMALL_MODEL}
        for name, recipe in [("fast", tenth), ("paper", "paper")]
        for method in ("none", "app3")
    ]


STUDIES = {"backbones": list_backbones_entries, "agreement": list_agreement_entries, "passes": list_passes_entries}


def run_study(study: str, data: Path, folds: int, out: Path) -> pd.DataFrame:
    name = "-".join(data.resolve().parts[-2:])
    files = pd.DataFrame({"path": find_images([str(data.resolve())])})
    files["label"] = [Path(path).parent.name for path in files["path"]]
    files = files.groupby("label").head(MAX_IMAGES_PER_CLASS)
    files.to_csv(out / f"{name}.csv", index=False)
    entries = STUDIES[study](len(files) * (folds - 1) // folds)
    ship = {"members": [entries[0]["name"]]}  # The cheapest, as the model is not used.
    directory = out / f"{study}-{name}"
    result = augray.run(
        out / f"{name}.csv", methods=entries, folds=folds, ship=ship, store=str(out / "store"), out=directory
    )
    table = result.table.query("kind == 'method'")
    table[["recipe", "row"]] = table["name"].str.split("/", expand=True)
    return table.assign(data=name)


def compare_gains(table: pd.DataFrame) -> None:
    by_recipe = table.query("row != 'none'").pivot(index=["data", "row"], columns="recipe")
    gains = by_recipe["gain"].astype(float)
    print(pd.concat([(100 * gains).round(1), by_recipe["verdict"]], axis=1).to_string())
    print(
        pd.crosstab(by_recipe["verdict", "probe"], by_recipe["verdict", "fast"], rownames=["probe"], colnames=["fast"])
    )
    for data, part in gains.groupby("data"):
        print(f"{data}: rank correlation {part['probe'].corr(part['fast'], method='spearman'):.2f}")
    print(f"The same sign in {(gains['probe'] * gains['fast'] > 0).sum()} of {len(gains)}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--folds", type=int, default=2)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    table = pd.concat(run_study(options.study, data, options.folds, options.out) for data in options.data)
    print((100 * table.pivot(index=["recipe", "row"], columns="data", values="accuracy")).round(1).to_string())
    if options.study == "agreement":
        compare_gains(table)


if __name__ == "__main__":
    main()
