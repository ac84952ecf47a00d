_target_: tests.reporting.planted.Agreeable
name: agreeable
