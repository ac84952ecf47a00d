_target_: tests.reporting.planted.Planted
name: touchy
loss: 25.0
