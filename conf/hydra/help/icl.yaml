app_name: icl
header: ""
footer: ""
template: |
  icl: learn what in a few-shot prompt makes a language model answer well.
  In a checkout, `python launch.py` is the same command.

  == Examples ==
  icl                                                  one cell, on the bundled sample
  icl -m experiment=demo                               a small study, with its verdicts
  icl dataset=nq perturbation=permute k=4 limit=200
  icl -m dataset=squad,nq perturbation=gold,permute k=0,1,2,4 study=mine
  icl -m dataset=squad perturbation=permute settle=f1  run until the verdicts are decided
  icl -m experiment=paper dry_run=cost                 what a sweep will take
  icl model=hf model.name=HuggingFaceTB/SmolLM2-360M
  icl model=openai model.name=my-model model.base_url=http://127.0.0.1:8000/v1 model.api=completions
  icl dataset=file dataset.train=pool.csv dataset.eval=questions.jsonl
  icl dataset=file dataset.eval=quiz.xlsx dataset.question_column=Ask dataset.answer_column=Key

  == Groups (group=option; k takes any whole number; a leading _ marks a shared part) ==
  $APP_CONFIG_GROUPS
  == Settings (key=value) ==
  $CONFIG
  --cfg job prints the settings and stops; --hydra-help lists Hydra's own flags.
  See also icl-study, icl-report, icl-score and icl-wandb.
