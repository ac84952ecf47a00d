# Any model on the Hugging Face hub, or in a folder. See docs/models.md.
_target_: icl.backends.hf.backend.HuggingFaceBackend
name: ???
label: null  # what tables show, if not the name
revision: null  # a branch, tag or commit; null is the latest
chat: false  # true asks through the tokenizer's chat template
max_new_tokens: 32
window: null  # null is the model's own
dtype: auto  # float32 on a CPU, the checkpoint's own on a GPU; or float32, bfloat16, float16
device: auto  # or cpu, mps, cuda, cuda:N
device_map: null  # auto spreads a large model over the GPUs
decoder: tree  # or plain: transformers' generate, one prompt at a time
batch_size: null  # tokens in one forward pass; null is 512 on a CPU, 4096 on a GPU
trust_remote_code: false
