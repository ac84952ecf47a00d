# @package _global_
k: 16
