_target_: tests.planted.Ruled
name: ruled
window: null
