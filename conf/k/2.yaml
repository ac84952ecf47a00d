# @package _global_
k: 2
