_target_: tests.reporting.planted.Planted
name: planted
loss: 0.0
noise: 10.0
window: null
