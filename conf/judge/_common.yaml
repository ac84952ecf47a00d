rubric: null  # a file with a yes-or-no question of your own; null asks whether the prediction is right
method: auto  # by the likelihoods of yes and no where the model gives them; generate always reads a reply
max_new_tokens: 32  # raise it for a judge that reasons first
