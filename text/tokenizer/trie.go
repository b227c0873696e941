package tokenizer

import (
	"bytes"
	"maps"
	"slices"
)

// trie finds the tokens that a text begins with. A node's children are neighbours.
type trie struct {
	nodes  []trieNode
	labels []byte // the byte that leads to each node
}

type trieNode struct{ id, firstChild, children int32 }

const trieRoot int32 = 0

func newTrie(ids map[string]int32) trie {
	type subtree struct {
		texts []string
		depth int
	}
	var t trie
	subtrees := []subtree{{slices.Sorted(maps.Keys(ids)), 0}} // of each node
	t.labels = []byte{0}
	for n := 0; n < len(subtrees); n++ {
		texts, depth := subtrees[n].texts, subtrees[n].depth
		node := trieNode{id: none, firstChild: int32(len(subtrees))}
		if len(texts) > 0 && len(texts[0]) == depth {
			node.id, texts = ids[texts[0]], texts[1:]
		}
		for ; len(texts) > 0; node.children++ {
			label, count := texts[0][depth], 1
			for count < len(texts) && texts[count][depth] == label {
				count++
			}
			subtrees, t.labels = append(subtrees, subtree{texts[:count], depth + 1}), append(t.labels, label)
			texts = texts[count:]
		}
		t.nodes = append(t.nodes, node)
	}
	return t
}

func (t *trie) isEmpty() bool { return len(t.nodes) <= 1 }

// child returns none if no token goes on that way.
func (t *trie) child(node int32, label byte) int32 {
	n := t.nodes[node]
	if i := bytes.IndexByte(t.labels[n.firstChild:][:n.children], label); i >= 0 {
		return n.firstChild + int32(i)
	}
	return none
}

func (t *trie) follow(node int32, text []byte) int32 {
	for i := 0; i < len(text) && node != none; i++ {
		node = t.child(node, text[i])
	}
	return node
}

// prefixes yields the length and id of each token that text completes from a node, the shortest first.
func (t *trie) prefixes(node int32, text []byte) func(yield func(int, int32) bool) {
	return func(yield func(int, int32) bool) {
		for i := 0; i < len(text) && node != none; i++ {
			if node = t.child(node, text[i]); node != none && t.nodes[node].id != none && !yield(i+1, t.nodes[node].id) {
				return
			}
		}
	}
}
