# TriviaQA, closed-book. A demonstration shows the answer's value; every alias scores,
# by TriviaQA's own normalisation.
defaults:
  - hub
  - _self_

label: trivia_qa
name: mandarjoshi/trivia_qa
config: unfiltered.nocontext
