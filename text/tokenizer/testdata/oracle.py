"""Hugging Face's answers, for the tests of package tokenizer.

oracle.py make FOLDER   writes small tokenizers with every component, trained on the texts in standard input
oracle.py FILE          answers the requests in standard input, as JSON
"""

import json
import sys
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

N, P, D = normalizers, pre_tokenizers, decoders
SPECIAL = ["<unk>", "<s>", "</s>"]
BYTES = [f"<0x{b:02X}>" for b in range(256)]
# As in Llama 3's tokenizer.json.
LLAMA3 = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
TEMPLATE = processors.TemplateProcessing("<s> $A", "<s> $A </s>:1 $B:1 </s>:2", [("<s>", 1), ("</s>", 2)])
FALLBACK = D.Sequence([D.Replace("▁", " "), D.ByteFallback(), D.Fuse(), D.Strip(" ", 1, 0)])
BERT, ROBERTA = processors.BertProcessing(("</s>", 2), ("<s>", 1)), processors.RobertaProcessing(("</s>", 2), ("<s>", 1))


def recipes() -> dict[str, tuple[Any, list[Any], list[Any], Any, Any]]:
    """Each has a model, normalizers, pre-tokenizers, a post-processor and a decoder."""
    splits = {
        f"split_{behavior}_{invert}": (
            models.BPE(unk_token="<unk>"), [], [P.Split(Regex(r"[aeiou]|\s+|\d*$"), behavior, invert)], None, D.Fuse(),
        )
        for behavior in ("removed", "isolated", "contiguous", "merged_with_previous", "merged_with_next")
        for invert in (False, True)
    }  # fmt: skip
    return splits | {
        "bert": (models.WordPiece(unk_token="<unk>"), [N.BertNormalizer()], [P.BertPreTokenizer()], BERT, D.WordPiece()),
        "nfkd": (
            models.WordPiece(unk_token="<unk>", max_input_chars_per_word=9),
            [N.NFKD(), N.StripAccents(), N.Lowercase(), N.Strip()], [P.Whitespace()], TEMPLATE, None,
        ),
        "roberta": (models.BPE(), [], [P.Digits(True), P.ByteLevel()], ROBERTA, D.ByteLevel()),
        "llama2": (
            models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True),
            [N.Prepend("▁"), N.Replace(" ", "▁")], [], TEMPLATE, FALLBACK,
        ),
        "llama3": (
            models.BPE(ignore_merges=True), [N.NFC()], [P.Split(Regex(LLAMA3), "isolated"), P.ByteLevel(False, use_regex=False)],
            processors.Sequence([processors.ByteLevel(trim_offsets=True), TEMPLATE]), D.Sequence([D.ByteLevel(), D.Replace("ab", "c")]),
        ),
        "mistral": (
            models.BPE(unk_token="<unk>", fuse_unk=True), [N.NFKC()], [P.Metaspace(prepend_scheme="first", split=False)],
            None, D.Metaspace(prepend_scheme="first"),
        ),
        "suffix": (
            models.BPE(unk_token="<unk>", end_of_word_suffix="</w>", continuing_subword_prefix="##"),
            [N.NFD(), N.Replace(Regex(r"\s+"), " ")], [P.CharDelimiterSplit(" "), P.Punctuation("merged_with_next"), P.Digits()],
            BERT, D.BPEDecoder(),
        ),
        "unigram": (models.Unigram(), [N.Nmt(), N.NFKC(), N.Replace("``", '"')], [P.Metaspace()], TEMPLATE, D.Metaspace()),
        "unigram_bytes": (models.Unigram(), [], [P.WhitespaceSplit(), P.Metaspace(prepend_scheme="never")], None, FALLBACK),
        "normalized_bytes": (models.BPE(), [N.ByteLevel()], [], None, D.ByteLevel()),
    }  # fmt: skip


def trainer_for(model: models.Model) -> trainers.Trainer:
    common = {"vocab_size": 900, "special_tokens": SPECIAL, "show_progress": False}
    if isinstance(model, models.Unigram):
        return trainers.UnigramTrainer(**(common | {"vocab_size": 4000}), unk_token="<unk>")
    if isinstance(model, models.WordPiece):
        return trainers.WordPieceTrainer(**common, limit_alphabet=250)
    affixes = {name: getattr(model, name) for name in ("end_of_word_suffix", "continuing_subword_prefix") if getattr(model, name)}
    return trainers.BpeTrainer(**common, **affixes, limit_alphabet=200)


def with_byte_tokens(file: dict[str, Any]) -> None:
    model = file["model"]
    model["byte_fallback"] = True
    if model["type"] == "Unigram":
        model["vocab"] += [[token, -30.0] for token in BYTES]
    else:
        model["vocab"] |= {token: len(model["vocab"]) + i for i, token in enumerate(BYTES)}


def make(folder: Path, texts: list[str]) -> None:
    for name, (model, normalizing, splitting, processor, decoder) in recipes().items():
        tokenizer = Tokenizer(model)
        tokenizer.normalizer, tokenizer.pre_tokenizer = N.Sequence(normalizing), P.Sequence(splitting)
        tokenizer.post_processor, tokenizer.decoder = processor, decoder
        tokenizer.train_from_iterator(texts, trainer_for(model))
        file = json.loads(tokenizer.to_str())
        if decoder is FALLBACK:
            with_byte_tokens(file)
        tokenizer = Tokenizer.from_str(json.dumps(file))
        tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True), AddedToken("[SEP]", rstrip=True)])
        tokenizer.add_tokens([AddedToken("Bread", single_word=True), AddedToken("<mask>x", normalized=False), AddedToken("é à")])
        if name == "nfkd":
            tokenizer.enable_truncation(40, direction="left")
        tokenizer.save(str(folder / f"{name}.json"))


def in_bytes(text: str, offsets: tuple[int, int]) -> dict[str, int]:
    return {"Start": len(text[: offsets[0]].encode()), "End": len(text[: offsets[1]].encode())}


def answer(path: str, requests: list[dict[str, Any]]) -> None:
    tokenizer = Tokenizer.from_file(path)
    tokenizer.no_padding()
    own = tokenizer.truncation
    answers = []
    for request in requests:
        texts, options = request["Texts"], request["Options"]
        tokenizer.no_truncation()
        if options["MaxTokens"] > 0 or own and options["MaxTokens"] == 0:
            tokenizer.enable_truncation(options["MaxTokens"] or own["max_length"], direction=own["direction"] if own else "right")
        e = tokenizer.encode(*texts, add_special_tokens=not options["Bare"])
        # A token's sequence is not known without a post-processor that says so.
        first = len(e.ids) if len(texts) == 1 else e.sequence_ids.index(1) if 1 in e.sequence_ids else len(e.ids)
        offsets = [in_bytes(texts[i >= first], span) for i, span in enumerate(e.offsets)]
        decoded = [tokenizer.decode(ids, skip_special_tokens=False) for ids in (e.ids, e.ids[::-2])]
        answers.append({"IDs": e.ids, "TypeIDs": e.type_ids, "Offsets": offsets, "Decoded": decoded})
    json.dump(answers, sys.stdout)


if __name__ == "__main__":
    if sys.argv[1] == "make":
        make(Path(sys.argv[2]), json.load(sys.stdin))
    else:
        answer(sys.argv[1], json.load(sys.stdin))
