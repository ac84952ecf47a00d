_target_: copycat.Copycat
name: copycat
marker: "Answer:"
