# Any model on the Hugging Face hub, or in a folder. See docs/models.md.
_target_: icl.backends.hf.backend.HuggingFaceBackend
name: ???
label: null  # what tables show, if not the name
revision: null  # a branch, tag or commit; null is the latest
chat: false  # true asks through the tokenizer's chat template
template_args: null  # for the chat template, such as {enable_thinking: true}
tokenizer: null  # a folder or hub name; null is the checkpoint's own
max_new_tokens: ${oc.select:task.budget,32}  # by task: 32, or 400 for reasoning and 128 for long answers
temperature: 0  # 0 is greedy; above it, each seed is a new sample
top_p: 1  # sample among the likeliest tokens that together have this probability
window: null  # null is the model's own
dtype: auto  # float32 on a CPU, the checkpoint's own on a GPU; or float32, bfloat16, float16
device: auto  # or cpu, mps, cuda, cuda:N
device_map: null  # auto spreads a large model over the GPUs
decoder: tree  # or plain: transformers' generate, one prompt at a time
batch_size: null  # tokens in one forward pass; null is 512 on a CPU, 4096 on a GPU
trust_remote_code: false
