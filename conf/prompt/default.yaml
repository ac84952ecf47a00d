# The paper's format. The other formats change a key or two of it.
template: "Context: {context}\nQuestion: {question}\nAnswer: {answer}"
closed_book: null  # the template without a passage; null drops the lines that hold {context}
separator: "\n\n"  # after the instruction and after each demonstration
instruction: null  # text that opens the prompt
system: ${oc.select:task.system,null}  # the task's own is for chat models; yours also leads a base model's prompt
turns: false  # chat models only: true shows demonstrations as alternating turns
