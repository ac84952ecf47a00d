_target_: tests.released.parrot.Parrot
name: parrot
chat: false
window: null
