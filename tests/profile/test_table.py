from symbolize_app.profile.table import Stacks


def test_a_shortened_stack_keeps_its_callers():
    stacks = Stacks()
    first, second = stacks.add([1, 2, 3, 4]), stacks.add([5, 6])
    cut = stacks.shortened([(first, 1, 7), (second, 1, 6), (first, 0, 8)])
    assert [list(stacks[index]) for index in cut] == [[7, 3, 4], [6], [8, 2, 3, 4]]


def test_a_new_leaf_may_be_the_first_location_past_16_bits():
    stacks = Stacks()
    whole = stacks.add([65_533, 65_534, 65_535])
    (cut,) = stacks.shortened([(whole, 1, 65_536)])
    assert list(stacks[cut]) == [65_536, 65_535]
    assert list(stacks[whole]) == [65_533, 65_534, 65_535]


def test_a_location_is_found_at_the_end_of_a_long_table():
    stacks = Stacks()
    stacks.add([9])
    first = stacks.add([1] * 200_000)
    stacks.add([2, 3])
    assert stacks.used_among([1, 3, 4, 9], first) == [1, 3]
