_target_: tests.planted.Planted
name: planted
gain: 0.4
loss: 0.3
noise: 0.05
window: null
price_in: null
