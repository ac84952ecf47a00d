# @package _global_
k: 1
