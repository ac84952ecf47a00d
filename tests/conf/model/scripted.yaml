_target_: tests.scripted.Scripted
name: scripted
revision: "1"
window: null
delay: 0.0
fault: null
trigger: ""
