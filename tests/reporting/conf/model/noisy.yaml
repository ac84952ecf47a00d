_target_: tests.reporting.planted.Planted
name: noisy
noise: 60.0
