"""Writes a network from its authors' own library, with seeded random weights and an input of open height and width.

bench/general.py runs this under the interpreter that has the library: Debian's for PyTorch, ours for Paddle.
"""

import sys
import types
from pathlib import Path
from typing import Any

TORCHVISION = {
    "inception_v3": {"aux_logits": False, "init_weights": False},
    "densenet121": {},
    "vgg16": {"init_weights": False},
    "shufflenet_v2_x1_0": {},
    "mobilenet_v3_large": {},
    "efficientnet_b0": {},
}


def torch_network(name: str) -> Any:
    import torch
    import torchvision

    if name in TORCHVISION:
        network = getattr(torchvision.models, name)(**TORCHVISION[name])
        if name == "vgg16":
            network.avgpool = torch.nn.Identity()  # ONNX has no adaptive pooling; sides of 224 to 255 need none
        return network

    from ultralytics.nn.tasks import DetectionModel

    network = DetectionModel(f"{name}.yaml", verbose=False)
    for module in network.modules():
        if hasattr(module, "export"):
            module.export, module.format, module.dynamic = True, "onnx", True
    return network


def export_torch(name: str, path: Path) -> None:
    import torch

    torch.manual_seed(1)
    torch.set_num_threads(1)
    network = torch_network(name).eval()
    # The libraries' own initial weights lean on batch statistics, and without those the signal fades to nothing.
    for module in network.modules():
        if isinstance(module, torch.nn.Conv2d | torch.nn.Linear) and module.weight.requires_grad:
            torch.nn.init.normal_(module.weight, 0, (1.5 / module.weight[0].numel()) ** 0.5)
        if isinstance(module, torch.nn.BatchNorm2d):
            torch.nn.init.normal_(module.bias, 0, 0.1)
    side = 224 if name == "vgg16" else 96
    open_axes = {"image": {2: "height", 3: "width"}}
    image = torch.zeros(1, 3, side, side)
    torch.onnx.export(network, image, str(path), input_names=["image"], dynamic_axes=open_axes, opset_version=13)


class Absent(types.ModuleType):
    """Stands in for a package that only training and tracking use."""

    __path__: list[str] = []

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return []
        if name.startswith("__"):
            raise AttributeError(name)
        return type(name, (), {})


def export_picodet(path: Path) -> None:
    """PicoDet-S, as configs/picodet/picodet_s_416_coco_lcnet.yml describes it, up to its decoding."""
    parts = "data data.transform data.transform.atss_assigner engine metrics slim model_zoo utils.download"
    parts += " modeling.mot modeling.architectures modeling.reid"
    for name in [
        "scipy",
        "scipy.optimize",
        "pycocotools",
        "pycocotools.mask",
        *(f"ppdet.{part}" for part in parts.split()),
    ]:
        sys.modules[name] = Absent(name)
    import paddle
    from ppdet.modeling.backbones.lcnet import LCNet
    from ppdet.modeling.heads.pico_head import PicoFeat, PicoHeadV2
    from ppdet.modeling.necks.lc_pan import LCPAN

    paddle.seed(1)
    backbone = LCNet(scale=0.75, feature_maps=[3, 4, 5])
    neck = LCPAN([shape.channels for shape in backbone.out_shape], 96, use_depthwise=True, num_features=4)
    features = PicoFeat(96, 96, num_fpn_stride=4, num_convs=2, norm_type="bn", share_cls_reg=True, use_se=True)
    loss = types.SimpleNamespace(use_sigmoid=True)
    head = PicoHeadV2(features, fpn_stride=[8, 16, 32, 64], loss_class=loss, feat_in_chan=96, reg_max=7)

    class PicoDet(paddle.nn.Layer):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.backbone, self.neck, self.head = backbone, neck, head

        def forward(self, image: Any) -> Any:
            return self.head(self.neck(self.backbone({"image": image})), export_post_process=False)

    network = PicoDet()
    for weights in network.parameters():
        if weights.ndim == 4:
            weights.set_value(paddle.randn(weights.shape) * (2 / weights[0].size) ** 0.5)
    network.eval()
    image = paddle.static.InputSpec([1, 3, None, None], name="image")
    paddle.jit.save(network, str(path.with_suffix("")), input_spec=[image])


if __name__ == "__main__":
    if sys.argv[1] == "picodet_s":
        export_picodet(Path(sys.argv[2]))
    else:
        export_torch(sys.argv[1], Path(sys.argv[2]))
