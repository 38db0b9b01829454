# Settings for PaddleDetection's own classes. Each entry is one configuration, to which "common" is added.
common:
  metric: VOC
  num_classes: 20
  use_gpu: false
  norm_type: bn
  worker_num: 0
  log_iter: 1
  TestDataset: {name: ImageFolder}

yolov3:
  architecture: YOLOv3
  YOLOv3: {backbone: MobileNet, neck: YOLOv3FPN, yolo_head: YOLOv3Head, post_process: BBoxPostProcess}
  MobileNet: {scale: 1, feature_maps: [4, 6, 13], with_extra_blocks: false, extra_block_filters: []}
  YOLOv3Head:
    anchors: [[10, 13], [16, 30], [33, 23], [30, 61], [62, 45], [59, 119], [116, 90], [156, 198], [373, 326]]
    anchor_masks: [[6, 7, 8], [3, 4, 5], [0, 1, 2]]
    loss: YOLOv3Loss
  BBoxPostProcess:
    decode: {name: YOLOBox, conf_thresh: 0.005, downsample_ratio: 32, clip_bbox: true}
    nms: {name: MultiClassNMS, keep_top_k: 100, score_threshold: 0.01, nms_threshold: 0.45, nms_top_k: 1000}
  TestReader: &imagenet_reader
    inputs_def: {image_shape: [3, 256, 320]}
    sample_transforms:
      - Decode: {}
      - Resize: {target_size: [256, 320], keep_ratio: false, interp: 2}
      - NormalizeImage: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225], is_scale: true}
      - Permute: {}

ppyoloe:
  architecture: YOLOv3
  eval_size: [256, 320]
  depth_mult: 0.33
  width_mult: 0.5
  YOLOv3: {backbone: CSPResNet, neck: CustomCSPPAN, yolo_head: PPYOLOEHead, post_process: null}
  CSPResNet:
    {layers: [3, 6, 6, 3], channels: [64, 128, 256, 512, 1024], return_idx: [1, 2, 3], use_large_stem: true, use_alpha: true}
  CustomCSPPAN: {out_channels: [768, 384, 192], stage_num: 1, block_num: 3, act: swish, spp: true}
  PPYOLOEHead:
    fpn_strides: [32, 16, 8]
    static_assigner: {name: ATSSAssigner}
    assigner: {name: TaskAlignedAssigner}
    nms: {name: MultiClassNMS, nms_top_k: 1000, keep_top_k: 100, score_threshold: 0.01, nms_threshold: 0.7}
  TestReader:
    inputs_def: {image_shape: [3, 256, 320]}
    sample_transforms:
      - Decode: {}
      - Resize: {target_size: [256, 320], keep_ratio: false, interp: 2}
      - NormalizeImage: {mean: [0, 0, 0], std: [1, 1, 1], norm_type: none}
      - Permute: {}

picodet:
  architecture: PicoDet
  eval_size: [256, 320]
  PicoDet: {backbone: LCNet, neck: LCPAN, head: PicoHeadV2}
  LCNet: {scale: 0.75, feature_maps: [3, 4, 5]}
  LCPAN: {out_channels: 96, use_depthwise: true, num_features: 4}
  PicoHeadV2:
    conv_feat: {name: PicoFeat, feat_in: 96, feat_out: 96, num_convs: 2, num_fpn_stride: 4, share_cls_reg: true, use_se: true}
    fpn_stride: [8, 16, 32, 64]
    feat_in_chan: 96
    reg_max: 7
    cell_offset: 0.5
    static_assigner: {name: ATSSAssigner}
    assigner: {name: TaskAlignedAssigner}
    loss_class: {name: VarifocalLoss}
    loss_dfl: {name: DistributionFocalLoss}
    loss_bbox: {name: GIoULoss}
    nms: {name: MultiClassNMS, nms_top_k: 1000, keep_top_k: 100, score_threshold: 0.025, nms_threshold: 0.6}
  TestReader: *imagenet_reader

ssd:
  architecture: SSD
  SSD: {backbone: MobileNet, ssd_head: SSDHead, post_process: BBoxPostProcess}
  MobileNet:
    scale: 1
    with_extra_blocks: true
    extra_block_filters: [[256, 512], [128, 256], [128, 256], [64, 128]]
    feature_maps: [11, 13, 14, 15, 16, 17]
  SSDHead:
    kernel_size: 1
    padding: 0
    anchor_generator:
      steps: [0, 0, 0, 0, 0, 0]
      aspect_ratios: [[2.0], [2.0, 3.0], [2.0, 3.0], [2.0, 3.0], [2.0, 3.0], [2.0, 3.0]]
      min_sizes: [60.0, 105.0, 150.0, 195.0, 240.0, 285.0]
      max_sizes: [[], 150.0, 195.0, 240.0, 285.0, 300.0]
      flip: true
  BBoxPostProcess:
    decode: {name: SSDBox}
    nms: {name: MultiClassNMS, keep_top_k: 100, score_threshold: 0.01, nms_threshold: 0.45, nms_top_k: 400}
  TestReader:
    inputs_def: {image_shape: [3, 300, 300]}
    sample_transforms:
      - Decode: {}
      - Resize: {target_size: [300, 300], keep_ratio: false, interp: 1}
      - NormalizeImage: {mean: [127.5, 127.5, 127.5], std: [127.502231, 127.502231, 127.502231], is_scale: false}
      - Permute: {}
