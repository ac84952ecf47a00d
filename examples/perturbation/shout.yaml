_target_: shout.shout
rate: 1.0
marks: 3
