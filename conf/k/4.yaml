# @package _global_
k: 4
