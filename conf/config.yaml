defaults:
  - _self_
  - model: gpt2
  - k: "4"  # before prompt, since prompt=file makes it 0
  - prompt: default
  - task: short_answer
  - dataset: sample  # after prompt and task, so that a preset can bring its own
  - perturbation: gold
  - selection: random
  - judge: null  # hf or openai: a model that says whether each answer is right
  - _launcher: null  # follows hydra/launcher
  - experiment: null
  - override hydra/sweeper: planning
  - override hydra/help: icl
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seeds: null  # a list, or one number; null is [0,1,2], or as many blocks as cover the questions
limit: null  # the number of evaluation questions; null is all
questions_per_seed: null  # each seed answers its own block of about so many; null is all of them
settle: null  # a measure, such as f1: add seeds, in rounds, until its verdicts are decided
settle_also: []  # pursue these too: k (the effect of more demonstrations), variants (the differences between models, prompts, selections or methods), no_demos (each perturbation against none)
max_seeds: 1000  # where settling gives up
trim: null  # a measure: find which parts of prompt.path matter, and export a shorter prompt that is no worse
pick: null  # a measure: search for the best k demonstrations, and export them
search_seed: 0  # varies the search of trim and pick
max_requests: null  # the most answers that a sweep asks for, cached ones too; null is 4,000 for pick, else no cap
asking: 0  # 1, 2, ...: put the same prompts to the model again, past the cache, as a cell of its own
data_dir: null  # read the presets from <data_dir>/<name>/{train,eval}.* and not the hub
logprob: false  # also measure the log-probability of the gold answer
metrics: {}  # your own: +metrics.NAME=module.function
unanswered: fail  # or exclude: leave out questions lost to a content filter or to reasoning

study: ${now:%Y-%m-%d_%H-%M-%S}  # use a name again to resume or extend its study
output_dir: outputs/${study}
cache_dir: outputs/cache  # null turns the prediction cache off
dry_run: false  # cost: only say what the sweep will take; true: write its prompts too
max_cost: null  # run only the cells whose worst case fits this much money

wandb:
  mode: auto  # online with a key, else offline; or online, offline, disabled
  # A study keeps these four until they are given anew. At first they are WANDB_PROJECT, and so on.
  project: null  # or else icl
  entity: null
  tags: null
  notes: null
  texts: false  # true also logs the questions, answers and prompts of your own data

report:
  measure: null  # the measure that leads; null is that of settle, or else the task's main one
  margin: 2.0  # points (of F1, accuracy, ...) within which two cells are equivalent
  logprob_margin: 0.1  # the same for the log-probability, in nats
  one_sided: false  # true where only a loss matters: the verdict no_worse takes the place of equivalent
  reference: null  # the variant that others are compared with, such as 'prompt=short'; null is the one typed first
  details: false  # true also prints each cell, measure and note; the report always has them
  figures: true

hydra:
  job:
    name: icl
    chdir: false
  run:
    dir: ${output_dir}
  sweep:
    dir: ${output_dir}
    subdir: .jobs/${hydra.job.num}
  callbacks:
    preflight:
      _target_: icl.cli.configuring.app.Preflight
