package main

import (
	"fmt"
	"math"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// architecture is the part of a config.json that shapes a Llama.
type architecture struct {
	Type        string    `json:"model_type"`
	Layers      int       `json:"num_hidden_layers"`
	Width       int       `json:"hidden_size"`
	Heads       int       `json:"num_attention_heads"`
	Groups      int       `json:"num_key_value_heads"`
	Epsilon     float64   `json:"rms_norm_eps"`
	RopeTheta   float64   `json:"rope_theta"`
	RopeScaling *struct{} `json:"rope_scaling"`
	IsTied      bool      `json:"tie_word_embeddings"`
}

// llama builds the network. Its inputs and outputs have the names of an exported decoder's, and its caches grow by Concat,
// so the compiler updates them in place and package generate drives it.
type llama struct {
	architecture
	weights         map[string]*ndarray.NDArray
	tokens, past    te.Expr
	cos, sin        *te.Tensor // [tokens, depth/2]
	inputs, outputs []*te.Tensor
}

var one = te.Const(1)

func describe(a architecture, weights map[string]*ndarray.NDArray) (*te.Func, error) {
	if a.Type != "llama" || a.RopeScaling != nil || a.Heads <= 0 || a.RopeTheta <= 0 {
		return nil, fmt.Errorf("want a llama with heads, a rope_theta and no rope_scaling, got %+v", a)
	}
	m := &llama{architecture: a, weights: weights, tokens: te.Size("tokens"), past: te.Size("past")}
	m.cos, m.sin = m.angles(te.Expr.Cos), m.angles(te.Expr.Sin)
	ids := m.input("input_ids", ndarray.Int64, one, m.tokens)
	x := ops.Gather(m.weight("model.embed_tokens"), ids, 0)
	for i := range a.Layers {
		layer := fmt.Sprintf("model.layers.%d.", i)
		x = ops.Map(te.Expr.Add, x, m.attention(m.norm(x, layer+"input_layernorm"), layer+"self_attn.", i))
		x = ops.Map(te.Expr.Add, x, m.perceptron(m.norm(x, layer+"post_attention_layernorm"), layer+"mlp."))
	}
	head := "lm_head"
	if a.IsTied {
		head = "model.embed_tokens"
	}
	logits := m.linear(m.norm(x, "model.norm"), head).Named("logits")
	fn := te.NewFunc("llama", m.inputs, append(m.outputs, logits)...)
	return fn, fn.Err()
}

func (m *llama) attention(x *te.Tensor, prefix string, layer int) *te.Tensor {
	heads := func(name string, count int) *te.Tensor {
		split := ops.Reshape(m.linear(x, prefix+name), te.Shape{one, m.tokens, te.Const(count), te.Const(m.depth())})
		return ops.Transpose(split, 0, 2, 1, 3)
	}
	rotated := func(x *te.Tensor) *te.Tensor { return ops.Rotary(x, m.cos, m.sin, ops.RotaryOptions{}) }
	queries := rotated(heads("q_proj", m.Heads))
	keys := m.cached(fmt.Sprint(layer, ".key"), rotated(heads("k_proj", m.Groups)))
	values := m.cached(fmt.Sprint(layer, ".value"), heads("v_proj", m.Groups))
	causal := func(_, query, key te.Expr) te.Expr { return key.Le(m.past.Add(query)) }
	y := ops.Attention(queries, keys, values, ops.AttentionOptions{Visible: causal})
	return m.linear(ops.Reshape(ops.Transpose(y, 0, 2, 1, 3), x.Shape()), prefix+"o_proj")
}

func (m *llama) perceptron(x *te.Tensor, prefix string) *te.Tensor {
	gate := ops.Map(ops.Silu, m.linear(x, prefix+"gate_proj"))
	return m.linear(ops.Map(te.Expr.Mul, gate, m.linear(x, prefix+"up_proj")), prefix+"down_proj")
}

// cached returns the earlier tokens' rows, and then the fresh ones.
func (m *llama) cached(name string, fresh *te.Tensor) *te.Tensor {
	past := m.input("past_key_values."+name, ndarray.Float32, one, te.Const(m.Groups), m.past, te.Const(m.depth()))
	present := ops.Concat(2, past, fresh).Named("present." + name)
	m.outputs = append(m.outputs, present)
	return present
}

// angles applies f to how far each new token turns each pair of a head's elements.
func (m *llama) angles(f func(te.Expr) te.Expr) *te.Tensor {
	pairs := m.depth() / 2
	return te.Compute("angles", te.Shape{m.tokens, te.Const(pairs)}, func(token, pair te.Expr) te.Expr {
		frequency := pair.Cast(ndarray.Float32).Mul(te.Const(-math.Log(m.RopeTheta) / float64(pairs))).Exp()
		return f(m.past.Add(token).Cast(ndarray.Float32).Mul(frequency))
	})
}

func (m *llama) depth() int { return m.Width / m.Heads }

func (m *llama) norm(x *te.Tensor, name string) *te.Tensor {
	return ops.RMSNorm(x, -1, ops.NormOptions{Scale: m.weight(name), Epsilon: m.Epsilon})
}

func (m *llama) linear(x *te.Tensor, name string) *te.Tensor {
	return ops.MatMul(x, ops.Transpose(m.weight(name)))
}

func (m *llama) weight(name string) *te.Tensor {
	return ops.Cast(te.Constant(name, m.weights[name+".weight"]), ndarray.Float32)
}

func (m *llama) input(name string, dtype ndarray.DType, shape ...te.Expr) *te.Tensor {
	m.inputs = append(m.inputs, te.Placeholder(name, dtype, shape...))
	return m.inputs[len(m.inputs)-1]
}
