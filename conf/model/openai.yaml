# OpenAI, or any server with its API (vLLM, SGLang, llama.cpp, Ollama, ...). See docs/api-models.md.
_target_: icl.backends.api.backend.OpenAIBackend
name: gpt-6-luna  # as the server knows it
label: null  # what tables show, if not the name
api: chat  # or completions, for a base model
base_url: null  # such as http://127.0.0.1:8000/v1; null is OPENAI_BASE_URL, or else OpenAI
api_key_env: null  # the variable with the key; null is OPENAI_API_KEY for OpenAI, no key elsewhere
revision: null  # any tag; change it when the weights behind the name change, to ask afresh
max_new_tokens: ${oc.select:task.budget,32}  # the task sets it; reasoning counts towards it
temperature: 0  # 0 is greedy; above it, each seed is a new sample
top_p: 1  # sample among the likeliest tokens that together have this probability
window: null  # the context length; when set, demonstrations are dropped to fit
tokenizer: null  # a hub name or folder, for exact token counts; null is a cautious estimate
extra: {}  # more request parameters: +model.extra.seed=0; a null leaves one of ours out
concurrency: 8  # requests in flight, per job
timeout: 120  # seconds for a whole reply to arrive
retries: 10  # after a rate limit, a server error, a time-out or a dropped connection
price_in: null  # per million prompt tokens, for dry_run, max_cost and the report
price_out: null  # per million generated tokens
price_cached: null  # per million prompt tokens that the server had in its cache; null is price_in
