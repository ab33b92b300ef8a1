"""Training and testing a study's probes. The files are best read in this order.

1. `study_plan` sets each design against the store, as *probes*, and makes every check.
2. `study_run` runs them: `baselines`, and then `by_layer`, `by_step`, `by_frame` or `by_pooling`,
   whichever suits the probe. These read their inputs through `vectors`, `features` and `frames`.
3. Each of those hands its `fits` to the `fit_queue`, which runs them or finds them in the `cache`.
4. The queue gathers a probe's predictions into a `curve`, from which `best` picks a layer or a
   pooling. Every score is computed from curves.
"""
