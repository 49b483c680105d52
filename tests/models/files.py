"""Ways to alter a model's files."""

import json

import gguf


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def split_gguf(path, destination):
    """Writes the model again in three parts, and returns their paths."""
    reader = gguf.GGUFReader(path)
    destination.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(destination, "llama", split_max_tensors=-(-len(reader.tensors) // 3))
    for key, field in reader.fields.items():
        if not key.startswith("GGUF.") and key != "general.architecture":
            writer.add_key_value(key, field.contents(), field.types[0], sub_type=field.types[-1])
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return sorted(destination.parent.glob(f"{destination.stem}-*"))
