order: chosen  # or reversed, or shuffled; applied to the demonstrations that fit the window
order_seed: 0  # another shuffle of the same demonstrations
