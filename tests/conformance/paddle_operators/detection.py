"""The heads of detectors: priors, decoding, suppression, proposals and regions."""

import numpy as np
from program import PADDLE_1, case

VARIANCES = [0.1, 0.1, 0.2, 0.2]


def boxes(m, *shape, extent=20):
    corner = m.uniform(*shape, 2, low=0, high=extent / 2)
    return np.concatenate([corner, corner + m.uniform(*shape, 2, low=extent / 10, high=extent / 2)], -1)


@case()
def priors(m):
    maps = {"Input": m.x(1, 1, 2, 3, open_axes=(0, 2, 3)), "Image": m.x(1, 1, 21, 34, open_axes=(0, 2, 3))}
    slots = "Boxes Variances"
    for on in (False, True):
        steps = {"step_w": 9.0, "step_h": 8.0, "offset": 0.3} if on else {}
        shapes = {"min_sizes": [8.0, 20.0], "max_sizes": [16.0, 30.0], "aspect_ratios": [2.0, 1.0]}
        how = {"variances": VARIANCES, "clip": on, **steps, **maps}
        m.check("prior_box", slots, flip=not on, min_max_aspect_ratios_order=on, **shapes, **how)
        shapes = {"fixed_sizes": [8.0, 20.0], "fixed_ratios": [1.0, 2.0], "densities": [3, 1]}
        m.check("density_prior_box", slots, flatten_to_2d=on, **shapes, **how)
    m.check("prior_box", slots, min_sizes=[6.0], aspect_ratios=[1.0], variances=VARIANCES, **maps)
    shapes = {"anchor_sizes": [16.0, 40.0], "aspect_ratios": [0.5, 1.0, 2.0], "variances": VARIANCES}
    m.check("anchor_generator", "Anchors Variances", Input=maps["Input"], stride=[16.0, 12.0], offset=0.4, **shapes)


@case()
def box_coding(m):
    prior = m.fixed(boxes(m, 3))
    for normalized in (False, True):
        for variance in ({}, {"variance": VARIANCES}, {"PriorBoxVar": m.weight(m.uniform(3, 4))}):
            how = {"PriorBox": prior, "box_normalized": normalized, **variance}
            m.check("box_coder", "OutputBox", TargetBox=m.input(boxes(m, 2)), code_type="encode_center_size", **how)
            m.check("box_coder", "OutputBox", TargetBox=m.x(2, 3, 4), code_type="decode_center_size", **how)
            m.check("box_coder", "OutputBox", TargetBox=m.x(3, 2, 4), code_type="decode_center_size", axis=1, **how)
    m.check("polygon_box_transform", "Output", Input=m.x(2, 4, 2, 3))


@case()
def box_clipping(m):
    info = m.input([[15.0, 12.0, 1.0], [25.0, 31.0, 2.0]])
    m.check("box_clip", "Output", Input=m.input(boxes(m, 5) - 3, lod=[[0, 2, 5]]), ImInfo=info)
    m.check("box_clip", "Output", Input=m.input(boxes(m, 3, 2) - 3, lod=[[0, 1, 3]]), ImInfo=info)


@case()
def yolo_heads(m):
    how = {"ImgSize": m.input([[60, 90], [48, 40]], "int32"), "anchors": [10, 13, 33, 23], "class_num": 3}
    x = m.x(2, 16, 2, 3, open_axes=(0, 2, 3))
    m.check("yolo_box", "Boxes Scores", X=x, conf_thresh=0.4, downsample_ratio=16, **how)
    m.check("yolo_box", "Boxes Scores", X=x, clip_bbox=False, scale_x_y=1.2, **how)
    m.check(
        "yolo_box", "Boxes Scores", X=m.x(2, 18, 3, 2), iou_aware=True, iou_aware_factor=0.3, conf_thresh=0.4, **how
    )


NMS_SLOTS = {"multiclass_nms": "Out", "multiclass_nms2": "Out Index", "multiclass_nms3": "Out Index NmsRoisNum"}
NMS_SETTINGS = [
    {"background_label": -1, "nms_top_k": -1, "keep_top_k": -1, "nms_threshold": 0.2},
    {"background_label": 1, "nms_top_k": 6, "keep_top_k": 7, "nms_threshold": 0.1, "normalized": False},
    {"nms_top_k": 20, "keep_top_k": 50, "nms_threshold": 0.9, "nms_eta": 0.55},
]


def suppress(m, kinds=tuple(NMS_SLOTS), score_threshold=0.3, **tensors):
    for kind in kinds:
        for settings in NMS_SETTINGS:
            m.check(kind, NMS_SLOTS[kind], score_threshold=score_threshold, **settings, **tensors)


@case()
def suppression(m):
    scores = m.uniform(3, 3, 16)
    scores[1] = 0
    suppress(m, BBoxes=m.input(boxes(m, 3, 16, extent=6)), Scores=m.input(scores))


@case()
def suppression_of_everything(m):
    tensors = {"BBoxes": m.input(boxes(m, 2, 4)), "Scores": m.input(m.uniform(2, 2, 4))}
    suppress(m, score_threshold=0.95, **tensors)
    m.check("matrix_nms", "Out Index RoisNum", score_threshold=0.95, nms_top_k=-1, keep_top_k=-1, **tensors)


@case()
def suppression_of_regions(m):
    corners, scores = boxes(m, 20, 3, extent=6), m.uniform(20, 3)
    suppress(m, BBoxes=m.input(corners, lod=[[0, 12, 20]]), Scores=m.input(scores, lod=[[0, 12, 20]]))
    counts = m.input([9, 0, 11], "int32")
    suppress(m, ["multiclass_nms3"], BBoxes=m.input(corners), Scores=m.input(scores), RoisNum=counts)


@case()
def suppression_of_polygons(m):
    for corners in (4, 8):
        angles = (np.arange(corners) + m.uniform(2, 10, corners)) * np.float32(2 * np.pi / corners)
        radii = m.uniform(2, 10, corners, 1, low=2, high=5)
        points = m.uniform(2, 10, 1, 2, high=6) + radii * np.stack([np.cos(angles), np.sin(angles)], -1)
        polygons = m.input(points.reshape(2, 10, -1), "float32")
        suppress(m, ["multiclass_nms3"], BBoxes=polygons, Scores=m.input(m.uniform(2, 3, 10)))


@case()
def matrix_suppression(m):
    tensors = {"BBoxes": m.input(boxes(m, 2, 12, extent=6)), "Scores": m.input(m.uniform(2, 3, 12))}
    for how in (
        {"nms_top_k": -1, "keep_top_k": -1, "background_label": -1},
        {"nms_top_k": 5, "keep_top_k": 8, "post_threshold": 0.35, "normalized": False},
        {"nms_top_k": 30, "keep_top_k": 30, "post_threshold": 0.3, "use_gaussian": True, "gaussian_sigma": 1.5},
    ):
        m.check("matrix_nms", "Out Index RoisNum", score_threshold=0.3, **how, **tensors)


@case()
def retinanet(m):
    levels = (12, 5)
    tensors = {
        "BBoxes": [m.input(m.normal(2, count, 4) / 4) for count in levels],
        "Scores": [m.input(m.uniform(2, count, 3)) for count in levels],
        "Anchors": [m.weight(boxes(m, count, extent=40)) for count in levels],
        "ImInfo": m.input([[30.0, 36.0, 1.0], [41.0, 35.0, 2.0]]),
    }
    for top, keep, overlap, eta in ((10, 9, 0.3, 1.0), (-1, 100, 0.8, 0.6)):
        how = {"nms_top_k": top, "keep_top_k": keep, "nms_threshold": overlap, "nms_eta": eta}
        m.check("retinanet_detection_output", score_threshold=0.6, **how, **tensors)


def proposal_inputs(m):
    return {
        "Scores": m.input(m.uniform(2, 2, 3, 4)),
        "BboxDeltas": m.input(m.normal(2, 8, 3, 4) / 2),
        "Anchors": m.weight(boxes(m, 3, 4, 2, extent=40)),
        "Variances": m.weight(m.uniform(3, 4, 2, 4)),
    }


PROPOSAL_SETTINGS = [
    {"pre_nms_topN": 15, "post_nms_topN": 6, "nms_thresh": 0.4, "min_size": 5.0, "eta": 1.0},
    {"pre_nms_topN": 0, "post_nms_topN": 0, "nms_thresh": 0.8, "min_size": 0.0, "eta": 0.7},
    {"pre_nms_topN": 100, "post_nms_topN": 3, "nms_thresh": 0.0, "min_size": 8.0, "eta": 1.0},
    {"pre_nms_topN": 100, "post_nms_topN": 3, "nms_thresh": 0.5, "min_size": 90.0, "eta": 1.0},
]


@case()
def proposals(m):
    tensors = proposal_inputs(m)
    info, shape = m.input([[30.0, 36.0, 1.0], [41.0, 25.0, 2.0]]), m.input([[30.0, 36.0], [41.0, 25.0]])
    slots = "RpnRois RpnRoiProbs RpnRoisNum"
    for settings in PROPOSAL_SETTINGS:
        m.check("generate_proposals", slots, ImInfo=info, **settings, **tensors)
        for offset in (False, True):
            m.check("generate_proposals_v2", slots, ImShape=shape, pixel_offset=offset, **settings, **tensors)


@case(PADDLE_1)
def regions_of_paddle_1(m):
    info = m.input([[30.0, 36.0, 1.0], [41.0, 25.0, 2.0]])
    slots = "RpnRois RpnRoiProbs RpnRoisLod"
    rois = m.check("generate_proposals", slots, ImInfo=info, **PROPOSAL_SETTINGS[0], **proposal_inputs(m))[0]
    how = {"X": m.x(2, 2, 6, 7), "spatial_scale": 0.2, "pooled_height": 2, "pooled_width": 3}
    m.check("roi_align", ROIs=rois, **how)
    m.check("roi_align", ROIs=m.input(boxes(m, 3)), RoisLod=m.input([0, 1, 3]), **how)


@case()
def pyramid_levels(m):
    corners = boxes(m, 12) * m.uniform(12, 1, low=0.3, high=6)
    how = {"min_level": 2, "max_level": 5, "refer_level": 4, "refer_scale": 32}
    counts = m.input([5, 7], "int32")
    slots = "MultiFpnRois*4 RestoreIndex"
    m.check("distribute_fpn_proposals", slots, FpnRois=m.input(corners, lod=[[0, 5, 12]]), **how)
    slots += " MultiLevelRoIsNum*4"
    m.check("distribute_fpn_proposals", slots, FpnRois=m.input(corners), RoisNum=counts, pixel_offset=False, **how)
    lods = ([0, 3, 5], [0, 2, 6])
    tensors = {
        "MultiLevelRois": [m.input(boxes(m, lod[-1]), lod=[lod]) for lod in lods],
        "MultiLevelScores": [m.input(m.uniform(lod[-1], 1), lod=[lod]) for lod in lods],
    }
    m.check("collect_fpn_proposals", "FpnRois", post_nms_topN=7, **tensors)
    counts = [m.input(np.diff(lod), "int32") for lod in lods]
    m.check("collect_fpn_proposals", "FpnRois RoisNum", post_nms_topN=20, MultiLevelRoIsNum=counts, **tensors)


@case()
def region_pooling(m):
    how = {"X": m.x(2, 2, 6, 7), "spatial_scale": 0.4, "pooled_height": 2, "pooled_width": 3}
    corners = np.vstack([boxes(m, 3) - 2, [[3, 3, 3.5, 3.2]]]).astype(np.float32)
    rois = {"ROIs": m.input(corners), "RoisNum": m.input([1, 3], "int32")}
    for aligned in (False, True):
        for samples in (-1, 2):
            m.check("roi_align", aligned=aligned, sampling_ratio=samples, **rois, **how)
    m.check("roi_align", ROIs=m.input(corners, lod=[[0, 3, 4]]), **how)
    m.check("roi_pool", **rois, **how)


@case(PADDLE_1)
def perspective_regions(m):
    square = np.array([0, 0, 1, 0, 1, 1, 0, 1], np.float32)
    quads = square * np.float32([[10], [14], [22]]) + m.uniform(3, 8, low=-2, high=2)
    how = {"spatial_scale": 0.5, "transformed_height": 4, "transformed_width": 6}
    slots = "Out Mask TransformMatrix"
    m.check("roi_perspective_transform", slots, X=m.x(2, 2, 8, 9), ROIs=m.input(quads, lod=[[0, 2, 3]]), **how)


@case()
def offsets_of_detections(m):
    """A sequence operator makes a model give its outputs' offsets, which here say where each image's rows end."""
    tensors = {"BBoxes": m.input(boxes(m, 2, 6)), "Scores": m.input(m.uniform(2, 3, 6))}
    for kind, threshold in (("multiclass_nms", 0.5), ("multiclass_nms", 1.0), ("multiclass_nms2", 0.5)):
        rows = m.check(kind, score_threshold=threshold, **NMS_SETTINGS[0], **tensors)
    m.check("sequence_pool", X=rows, pooltype="MAX", is_test=True)
    info = m.input([[30.0, 36.0, 1.0], [41.0, 25.0, 2.0]])
    rois = m.check(
        "generate_proposals", "RpnRois RpnRoiProbs", ImInfo=info, **PROPOSAL_SETTINGS[0], **proposal_inputs(m)
    )[0]
    how = {"min_level": 2, "max_level": 3, "refer_level": 3, "refer_scale": 14}
    m.check("distribute_fpn_proposals", "MultiFpnRois*2", FpnRois=rois, **how)
