from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from support import energy_in_float64

from baselines_bnn import AlphaBNN, CriticChoice
from baselines_bnn.bnn.critic import _AlphaCritic, build_q_function, build_value_function
from baselines_bnn.bnn.masks import Masks, thin_groups
from baselines_bnn.bnn.passes import dense_passes
from baselines_bnn.errors import UsageError
from baselines_bnn.nn.compiled import Compiled

RNG = np.random.default_rng(0)
OBS, ACTION, TARGETS = (np.float32(RNG.normal(size=shape)) for shape in [(9, 5), (9, 2), 9])


def build(option, action_layer=None, **keywords):
    """A critic whose biases are not zero, and the action that it takes."""
    rng = np.random.default_rng(1)
    if action_layer is None:
        critic = build_value_function(5, option, rng=rng, **keywords)
    else:
        critic = build_q_function(5, 2, option, action_layer=action_layer, rng=rng, **keywords)
    for variable in critic.trainable_variables:
        variable.assign_add(np.float32(0.1 * rng.normal(size=variable.shape)))
    return critic, None if action_layer is None else tf.constant(ACTION)


def one_pass_by_hand(weights, keep, option, activation, action_layer):
    def normed(x, i):
        if f"gain{i}" not in weights:
            return x
        return (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True) * weights[f"gain{i}"] + weights[f"shift{i}"]

    act = {"relu": lambda x: x * (x > 0), "tanh": np.tanh, "leaky_relu": lambda x: np.where(x > 0, x, 0.2 * x)}
    x = OBS.astype(float)
    for i, mask in enumerate(keep):
        x = (np.hstack([x, ACTION]) if i == action_layer else x) @ weights[f"w{i}"] + weights[f"b{i}"]
        if option.layer_norm_after_dropout:
            x = act[activation](normed(x * mask / option.keep_prob, i))
        else:
            x = act[activation](normed(x, i)) * mask / option.keep_prob
    return (x @ weights[f"w{len(keep)}"] + weights[f"b{len(keep)}"])[:, 0]


@pytest.mark.parametrize(
    "sizes, activation, layer_norm, droq, action_layer",
    [
        ((64, 64), "relu", False, False, None),
        ((12,), "tanh", False, False, 0),
        ((16, 8, 12), "leaky_relu", True, False, 1),
        ((16, 16), "relu", False, True, 1),
    ],
)
def test_passes_equal_k_separate_networks(sizes, activation, layer_norm, droq, action_layer):
    option = AlphaBNN(tau=0.85, keep_prob=0.9, mc_samples=4, layer_norm_after_dropout=droq)
    critic, action = build(option, action_layer, hidden_sizes=sizes, activation=activation, layer_norm=layer_norm)
    masks, weights = critic.draw_masks(np.random.default_rng(2)), critic.network.get_state()
    expected = [one_pass_by_hand(weights, keep, option, activation, action_layer) for keep in zip(*masks.keep)]  # noqa: B905
    np.testing.assert_allclose(critic.passes(OBS, masks, action), expected, atol=2e-5)
    np.testing.assert_allclose(critic.mean(OBS, masks, action), np.mean(expected, axis=0), atol=2e-5)


@pytest.mark.parametrize(
    "activation, energy, action_layer",
    [("relu", "example", None), ("tanh", "minibatch", 1), ("leaky_relu", "example", 0)],
)
def test_the_thin_form_equals_the_dense_one_with_gradients(activation, energy, action_layer):
    critic, action = build(AlphaBNN(keep_prob=0.99, mc_samples=50, energy=energy), action_layer, activation=activation)

    @tf.function(jit_compile=True, autograph=False)
    def loss_and_gradients(masks):
        def compute(chosen):
            inputs = [*critic.trainable_variables, *([] if action is None else [action])]
            with tf.GradientTape() as tape:
                tape.watch(inputs)
                loss = critic.loss_of(critic.forward(tf.constant(OBS), chosen, action), TARGETS, 0.3)
            return [loss, *tape.gradient(loss, inputs)]

        return masks.choose_form(compute)

    narrow = critic.draw_masks(np.random.default_rng(2))
    wide = critic.given_masks([np.random.default_rng(2).random((50, 64)) < 0.4, narrow.keep[1]])
    assert len(thin_groups(64, 0.99, 50)) == 3
    assert narrow.fits and not wide.fits
    for masks in (narrow, wide):
        for fast, dense in zip(loss_and_gradients(masks), loss_and_gradients(Masks(masks.keep)), strict=True):
            np.testing.assert_allclose(fast, dense, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("sizes, layer_norm, action_layer", [((8,), False, None), ((8, 7, 6), True, 2)])
def test_the_last_layers_product_equals_the_dense_form_with_gradients(sizes, layer_norm, action_layer):
    option = AlphaBNN(tau=0.85, keep_prob=0.6, mc_samples=5, dropout_layers="last")
    critic, action = build(option, action_layer, hidden_sizes=sizes, layer_norm=layer_norm)
    masks = critic.draw_masks(np.random.default_rng(2))

    @tf.function(jit_compile=True, autograph=False)
    def dense():
        with tf.GradientTape() as tape:
            loss = critic.loss_of(dense_passes(critic.network, tf.constant(OBS), action, masks, option), TARGETS, 0.3)
        return loss, tape.gradient(loss, critic.trainable_variables)

    fast = tf.function(critic.loss_and_gradients, jit_compile=True, autograph=False)(OBS, TARGETS, masks, action, 0.3)
    for ours, expected in zip(tf.nest.flatten(fast), tf.nest.flatten(dense()), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-4)
    undropped = [np.full((5, width), 0.6) for width in sizes[:-1]]  # the factor 1 / keep_prob makes these 1
    by_hand = [
        one_pass_by_hand(critic.network.get_state(), keep, option, "relu", action_layer)
        for keep in zip(*undropped, masks.keep[0], strict=True)
    ]
    np.testing.assert_allclose(critic.passes(OBS, masks, action), by_hand, atol=2e-5)


@pytest.mark.parametrize("width, keep_prob", [(64, 0.99), (64, 0.75), (256, 0.95)])
def test_nearly_all_mask_sets_fit_the_thin_form(width, keep_prob):
    critic, _ = build(AlphaBNN(keep_prob=keep_prob), hidden_sizes=(width, 2))
    assert critic.draw_masks(np.random.default_rng(0), 500).fits.mean() > 0.97


@pytest.mark.parametrize("alpha, energy", [(0, "example"), (0.5, "example"), (1, "minibatch")])
@pytest.mark.parametrize("form", ["dense", "thin"])
def test_the_loss_that_training_compiles_matches_float64_at_any_scale(form, alpha, energy):
    option = AlphaBNN(tau=0.85, alpha=alpha, energy=energy, keep_prob=0.9, mc_samples=6)
    (critic, _), rng = build(option, hidden_sizes=(32, 8)), np.random.default_rng(2)
    masks = critic.draw_masks(rng)
    assert masks.fits
    masks = masks if form == "thin" else Masks(masks.keep)
    training = tf.function(critic.loss_and_gradients, jit_compile=True, autograph=False)
    output = critic.network.output.variables
    initial = {name: variable.numpy() for name, variable in output.items()}

    @given(st.floats(-6, 12), st.booleans())
    def check(exponent, fitted):
        scale = np.float32(10**exponent)
        for name, variable in output.items():  # the passes have the size of the targets, or are yet to grow
            variable.assign(initial[name] * (scale if fitted else min(scale, 1)))
        weights = critic.network.get_state()
        sets = zip(*masks.keep, strict=True)
        passes = np.array([one_pass_by_hand(weights, keep, option, "relu", None) for keep in sets])
        values, slopes, _ = energy_in_float64(passes, scale * TARGETS, alpha, 0.85, energy)
        loss, gradients = training(OBS, scale * TARGETS, masks, None, 0.0)
        assert float(loss) == pytest.approx(values.sum(), rel=1e-4, abs=0)
        assert float(gradients[-1][0]) == pytest.approx(slopes.sum(), abs=1e-3 * np.abs(slopes).sum())
        assert all(np.isfinite(gradient).all() for gradient in gradients)

    check()


@pytest.mark.parametrize("action_layer", [None, 0, 1])
def test_an_ensemble_is_k_plain_critics_with_their_gradients(action_layer):
    layers = {"hidden_sizes": (8, 6), "layer_norm": action_layer == 1}
    (ensemble, action), (plain, _) = (
        build(option, action_layer, **layers) for option in (CriticChoice(mc_samples=3), None)
    )
    stacked, passes = (
        [*ensemble.network.model.hidden, ensemble.network.model.output],
        ensemble.passes(OBS, Masks(), action),
    )
    together, alone = (tf.function(c.loss_and_gradients, jit_compile=True, autograph=False) for c in (ensemble, plain))
    gradients = dict(
        zip(map(id, ensemble.trainable_variables), together(OBS, TARGETS, Masks(), action, 0)[1], strict=True)
    )
    variables = [variable for layer in stacked for variable in layer.variables.values()]
    assert np.std(passes, axis=0).all()
    for member in range(3):
        for own, variable in zip(plain.trainable_variables, variables, strict=True):
            own.assign(tf.reshape(variable[member], own.shape))
        np.testing.assert_allclose(passes[member], plain.mean(OBS, Masks(), action), atol=1e-5)
        for expected, variable in zip(alone(OBS, TARGETS, Masks(), action, 0)[1], variables, strict=True):
            np.testing.assert_allclose(np.ravel(gradients[id(variable)][member]), np.ravel(expected), atol=1e-4)


def test_the_variables_of_keras_layers_are_found():
    def builder(spec):
        layer = tf.keras.layers.Dense(spec.mc_samples)
        return SimpleNamespace(passes=lambda obs, action: tf.transpose(layer(obs)))

    critic = build_value_function(5, CriticChoice(builder))
    assert [tuple(variable.shape) for variable in critic.trainable_variables] == [(5, 5), (5,)]
    with pytest.raises(UsageError, match="needs a method rescale"):
        critic.require_rescale()


@pytest.mark.parametrize(
    "members, cause",
    [
        ({}, "have a method passes"),
        ({"passes": lambda obs, action: obs}, r"float32 passes \[K, B\]"),
        ({"passes": lambda obs, action: tf.transpose(obs)}, "use a trainable"),
        ({"passes": lambda obs, action: tf.random.normal([2, len(obs)])}, "the same finite passes"),
        ({"passes": lambda obs, action: tf.transpose(obs), "loss": lambda passes, targets: targets}, "a scalar"),
        ({"passes": lambda obs: obs}, "cannot be built: TypeError"),
    ],
)
def test_a_wrong_builder_is_refused_with_the_cause(members, cause):
    with pytest.raises(UsageError, match=cause):
        build_value_function(5, CriticChoice(lambda spec: SimpleNamespace(**members)))


@pytest.mark.parametrize("wrap", [lambda function: function, tf.function])
def test_a_users_tape_gives_the_gradients_that_training_uses(wrap):
    critic, _ = build(AlphaBNN(keep_prob=0.9, mc_samples=6))

    def gradients(masks):
        with tf.GradientTape() as tape:
            loss = critic.loss(OBS, TARGETS, masks, l2=0.3)
        return tape.gradient(loss, critic.trainable_variables)

    masks = critic.draw_masks(np.random.default_rng(2))
    training = tf.function(critic.loss_and_gradients, jit_compile=True, autograph=False)
    for users, ours in zip(wrap(gradients)(masks), training(OBS, TARGETS, masks, None, 0.3)[1], strict=True):
        np.testing.assert_allclose(users, ours, rtol=1e-4, atol=1e-4)


def test_keep_prob_one_is_the_plain_network_with_a_summed_loss():
    plain, _ = build(None)
    alpha, _ = build(AlphaBNN(keep_prob=1, mc_samples=3, tau=0.5))
    masks, values = alpha.draw_masks(RNG), plain.mean(OBS, Masks()).numpy()
    np.testing.assert_allclose(alpha.passes(OBS, masks), [values] * 3, atol=1e-5)
    assert float(plain.loss(OBS, TARGETS, Masks())) == pytest.approx(np.mean((values - TARGETS) ** 2), rel=1e-5)
    assert float(alpha.loss(OBS, TARGETS, masks)) == pytest.approx(0.25 * np.sum((values - TARGETS) ** 2), rel=1e-5)


@pytest.mark.parametrize("action_layer, penalized", [(None, "w0 b0 w1 b1 w2 b2"), (1, "w0 w1")])
def test_what_the_penalty_covers(action_layer, penalized):
    critic, action = build(None, action_layer)
    penalty = critic.loss(OBS, TARGETS, Masks(), action, l2=0.4) - critic.loss(OBS, TARGETS, Masks(), action)
    weights = critic.network.get_state()
    assert float(penalty) == pytest.approx(
        0.2 * sum(np.sum(weights[name] ** 2) for name in penalized.split()), rel=1e-4
    )


def test_masks_keep_units_at_the_stated_rate():
    critic, _ = build(AlphaBNN(keep_prob=0.75))
    assert np.mean(critic.draw_masks(np.random.default_rng(0), 20).keep) == pytest.approx(0.75, abs=0.005)


@pytest.mark.parametrize(
    "name, value",
    [("alpha", -1), ("tau", 0), ("keep_prob", 0), ("keep_prob", 1.5), ("mc_samples", 2.5), ("risk", np.nan),
     ("energy", "batch"), ("mask_refresh", "often")],
)  # fmt: skip
def test_an_impossible_setting_is_named(name, value):
    with pytest.raises(UsageError, match=name):
        AlphaBNN(**{name: value})


@pytest.mark.parametrize("scale", [1e-2, 1, 1e6])
def test_a_tau_that_follows_the_error_gives_eq_1_at_that_tau(scale):
    critic, _ = build(AlphaBNN(keep_prob=0.6, mc_samples=5, relative_tau=4))
    masks, rng = critic.draw_masks(np.random.default_rng(0)), np.random.default_rng(1)
    obs = tf.constant(OBS)
    passes, centre = _AlphaCritic.forward(critic, obs, masks, None).numpy(), critic.unmasked(obs, None).numpy()
    np.testing.assert_allclose(critic.mean(OBS, masks), centre, atol=1e-5)
    compiled, running = Compiled(critic.loss_and_gradients), None
    for _ in range(2):
        targets = np.float32(centre + scale * rng.normal(size=len(OBS)))
        error = np.mean((centre.astype(float) - targets) ** 2)
        running = error if running is None else 0.99 * running + 0.01 * error
        energies = energy_in_float64(passes, targets, 0.5, 4 / running, "example")[0]
        loss = compiled(OBS, targets, masks, None, 0.0)[0]
        assert float(loss) == pytest.approx(error + energies.mean() * running / 2, rel=1e-3)
