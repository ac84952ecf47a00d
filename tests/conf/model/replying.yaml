_target_: tests.replying.Replying
name: replying
chat: true
