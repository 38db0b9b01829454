"""Runs models in Paddle 2 or 3, and compares results with it."""

import numpy as np
from paddle import inference


def run_paddle(folder, inputs):
    """Inputs that the model does not take are left out."""
    programs = [*folder.glob("*.pdmodel"), *folder.glob("*.json")]
    if programs:
        config = inference.Config(str(programs[0]), str(programs[0].with_suffix(".pdiparams")))
    elif (folder / "__params__").exists():
        config = inference.Config(str(folder / "__model__"), str(folder / "__params__"))
    else:
        config = inference.Config(str(folder))
    config.disable_glog_info()
    config.disable_mkldnn()
    config.switch_ir_optim(False)
    predictor = inference.create_predictor(config)
    for name in predictor.get_input_names():
        predictor.get_input_handle(name).copy_from_cpu(np.ascontiguousarray(inputs[name]))
    predictor.run()
    return {name: predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()}


def assert_finds(detections, rows, least_score, pixels, score_error):
    """`avocet run`'s detections and Paddle's rows of class, score and corners agree, away from the threshold."""
    ours = np.array([[d["index"], d["score"], *d["box"]] for d in detections]).reshape(-1, 6)
    tolerance = np.array([0, score_error, pixels, pixels, pixels, pixels])
    for some, others in ((ours, rows), (rows, ours)):
        clear = some[some[:, 1] > least_score + score_error]
        missing = [row.round(3).tolist() for row in clear if not (np.abs(others - row) <= tolerance).all(1).any()]
        assert len(clear) > 0
        assert not missing, f"of {len(clear)} boxes, these have no match: {missing}"
