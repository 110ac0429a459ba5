"""AutoGluon's `MultiModalPredictor`, as in its quick start. Run it in an environment with autogluon.multimodal.

python benchmarks/peers/run_autogluon.py DATA OUT [--model NAME] [--time-limit SECONDS]
"""

import argparse
from pathlib import Path

import pandas as pd
from autogluon.multimodal import MultiModalPredictor


def list_images(directory: Path) -> pd.DataFrame:
    return pd.DataFrame({"image": str(path), "label": path.parent.name} for path in sorted(directory.glob("*/*")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", default="convnext_tiny.fb_in22k")
    parser.add_argument("--time-limit", type=int, default=180)
    options = parser.parse_args()
    predictor = MultiModalPredictor(label="label", path=str(options.out))
    hyperparameters = {"model.timm_image.checkpoint_name": options.model}
    predictor.fit(list_images(options.data / "train"), time_limit=options.time_limit, hyperparameters=hyperparameters)
    accuracy = predictor.evaluate(list_images(options.data / "test"), metrics=["accuracy"])["accuracy"]
    (options.out / "results.csv").write_text(f"name,accuracy\nshipped,{accuracy}\n")


if __name__ == "__main__":
    main()
