# @package _global_
k: 8
