"""Real inputs that need no data set: sentences, and crops of the photographs that scikit-image ships."""

import numpy as np

Arrays = dict[str, np.ndarray]

SENTENCES = [
    "The ferry was cancelled because of fog.",
    "How do I reset my password?",
    "Simmer the lentils for twenty minutes, then stir in the spinach and a squeeze of lemon.",
    "Quarterly revenue rose 4.2% to $318 million, although margins narrowed.",
    "She had not expected the letter, and read it twice before sitting down.",
    "error: connection refused while dialling port 5432",
    "Mitochondria turn the energy of sugars into a form that the cell can spend.",
    "best hiking boots for wide feet",
    "The tenant shall give two months' notice in writing before leaving the premises.",
    "Thanks!",
    "A late header levelled the match, and extra time brought no more goals.",
    "Every bounded sequence of real numbers has a convergent subsequence.",
    "I ordered the blue one, but a green one arrived, and the zip is broken.",
    "Take one tablet twice a day with food, and do not drive if you feel drowsy.",
    "The council voted seven to two for a new bridge; work starts in March and should take three years.",
    "Why does the moon look larger near the horizon?",
    "The second movement opens with a lone oboe, which the strings answer in a minor key.",
    "Snow is likely above 600 metres tonight, with gales on northern coasts.",
    "A hash table finds a key in constant time on average, but a poor hash function can make every lookup a scan.",
    "We left at dawn and followed the river until the road gave out. There we hired two mules and a guide, who said little, "
    "walked fast, and by evening had brought us to a village that none of our maps showed.",
]

# No photograph is in both.
CALIBRATION_PHOTOGRAPHS = ["astronaut", "coffee", "hubble_deep_field", "camera"]
HELD_OUT_PHOTOGRAPHS = ["chelsea", "rocket", "immunohistochemistry", "coins"]
CROPS, SIDE = 8, 224
IMAGENET_MEAN, IMAGENET_DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def sentences() -> list[Arrays]:
    """Returns MiniLM's inputs for each sentence, unpadded."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "tokenizer.json"))
    tokenizer.no_padding()
    rows = [np.array([tokenizer.encode(sentence).ids], np.int64) for sentence in SENTENCES]
    return [{"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)} for ids in rows]


def crops(photographs: list[str]) -> list[Arrays]:
    """Returns ResNet's inputs for seeded square crops of each photograph."""
    from skimage import color, data, transform

    random, samples = np.random.default_rng(0), []
    for name in photographs:
        photograph = getattr(data, name)()
        photograph = color.gray2rgb(photograph) if photograph.ndim == 2 else photograph
        for _ in range(CROPS):
            side = int(min(photograph.shape[:2]) * random.uniform(0.5, 1))
            top, left = (random.integers(extent - side + 1) for extent in photograph.shape[:2])
            crop = transform.resize(photograph[top : top + side, left : left + side], (SIDE, SIDE))
            image = ((crop - IMAGENET_MEAN) / IMAGENET_DEVIATION).transpose(2, 0, 1)
            samples.append({"image": np.ascontiguousarray(image[None], np.float32)})
    return samples
