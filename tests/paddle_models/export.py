"""Exports one of PaddleDetection's detectors or Paddle's classifiers, with seeded weights.

usage: export.py NAME FOLDER PHOTO

A detector is written three times: to FOLDER/nms, FOLDER/boxes without its suppression, and FOLDER/head without its
decoding, as far as PaddleDetection can. FOLDER/inputs.npz is the photo after the detector's own preprocessing.
"""

import copy
import sys
from pathlib import Path

import numpy as np
import paddle
import yaml

IS_PADDLE3 = paddle.__version__.startswith("3")
FORMS = {"nms": {"post_process": True, "nms": True}, "boxes": {"post_process": True, "nms": False}, "head": {}}
DETECTORS = {"yolov3": ["nms"], "ssd": ["nms"], "ppyoloe": ["nms", "boxes"], "picodet": ["nms", "boxes", "head"]}


def make_plausible(network, run):
    """Fills the layers that start at zero, and takes each batch norm's statistics from one run.

    Each norm also shifts its result by a standard deviation. Without that, an untrained network is so chaotic that one
    level of one pixel changes its answer.
    """
    random = np.random.default_rng(0)
    for weights in network.parameters():
        if weights.ndim == 4 and not weights.stop_gradient:
            weights.set_value(random.normal(0, np.prod(weights.shape[1:]) ** -0.5, weights.shape).astype("float32"))

    def adopt_statistics(norm, inputs):
        x = inputs[0]
        norm._mean.set_value(x.mean([0, 2, 3]))
        norm._variance.set_value(x.var([0, 2, 3], unbiased=False) + x.square().mean() / 4)
        norm.bias.set_value(paddle.ones_like(norm.bias) * 0.5)

    norms = [layer for layer in network.sublayers() if hasattr(layer, "_variance")]
    hooks = [norm.register_forward_pre_hook(adopt_statistics) for norm in norms]
    network.eval()
    with paddle.no_grad():
        run()
    for hook in hooks:
        hook.remove()


def suppress(bboxes, scores, score_threshold, nms_top_k, keep_top_k, nms_threshold=0.3, normalized=True, **rest):
    """PaddleDetection 2.6, the last release on PyPI, calls this and prior_box only in Paddle 2's way."""
    settings = (
        score_threshold,
        nms_top_k,
        keep_top_k,
        nms_threshold,
        normalized,
        1.0,
        rest.get("background_label", -1),
    )
    rows, _, counts = paddle._C_ops.multiclass_nms3(bboxes, scores, None, *settings)
    return rows, counts, None


def export_detector(name, folder, photo):
    from ppdet.core import workspace
    from ppdet.data.reader import Compose
    from ppdet.engine import Trainer
    from ppdet.modeling import ops

    if IS_PADDLE3:
        ops.multiclass_nms = paddle.jit.not_to_static(suppress)
        ops.prior_box = paddle.jit.not_to_static(paddle.vision.ops.prior_box)
    settings = yaml.safe_load(Path(__file__).with_name("detectors.yml").read_text())
    config = workspace.merge_config(settings["common"] | settings[name] | {"filename": name})
    sample = Compose(config["TestReader"]["sample_transforms"])({"im_file": str(photo)})
    inputs = {key: np.float32(sample[key])[None] for key in ("image", "im_shape", "scale_factor")}
    np.savez(folder / "inputs.npz", **inputs)
    paddle.seed(0)
    trainer = Trainer(config, mode="test")
    original = trainer.model
    make_plausible(original, lambda: original({key: paddle.to_tensor(x) for key, x in inputs.items()}))
    for form in DETECTORS[name]:
        network = trainer.model = copy.deepcopy(original)
        trainer.cfg["export"] = FORMS[form]
        if name == "ppyoloe":
            network.yolo_head.exclude_nms = form == "boxes"
        (folder / form).mkdir()
        _, specs = trainer._get_infer_cfg_and_input_spec(str(folder / form), prune_input=False)
        if name in ("ppyoloe", "picodet"):
            specs[0].pop("im_shape", None)
        # PicoDet asks for the scale factor even where it does not use it.
        used = [{"image": specs[0]["image"]}] if name == "picodet" and form == "boxes" else specs
        paddle.jit.save(paddle.jit.to_static(network, specs, full_graph=True), str(folder / form / "model"), used)


def export_classifier(name, folder):
    paddle.seed(0)
    network = getattr(paddle.vision.models, name)()
    make_plausible(network, lambda: network(paddle.randn([2, 3, 96, 96])))
    spec = paddle.static.InputSpec([None, 3, None, None], name="x")
    paddle.jit.save(paddle.jit.to_static(network, [spec], full_graph=True), str(folder / "model"))


def main(name, folder, photo):
    Path(folder).mkdir(parents=True, exist_ok=True)
    if name in DETECTORS:
        export_detector(name, Path(folder), photo)
    else:
        export_classifier(name, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
