#include "slice/grid.h"

#include "unit.h"

static struct cede_grid grid_of(size_t x, size_t y, size_t z)
{
    return (struct cede_grid){3, .local = {1, 1, 1}, .groups = {x, y, z}};
}

TEST(slices_cover_each_group_once_and_in_order)
{
    int cut_count = 0;
    for (int round = 0; round < 2000; round++) {
        struct cede_grid grid = grid_of(1 + draw(70), 1 + draw(9), 1 + draw(5));
        uint64_t slices = 1 + draw(40), done = 0, count = 0;
        struct cede_cut cut;
        if (!cede_grid_cut(&grid, slices, 1 + draw(6), &cut))
            continue;
        cut_count++;
        for (; done < cede_volume(grid.groups); count++) {
            struct cede_box box = cede_grid_slice(&grid, cut, done);
            for (size_t z = box.first[2]; z < box.first[2] + box.groups[2]; z++)
                for (size_t y = box.first[1]; y < box.first[1] + box.groups[1]; y++)
                    for (size_t x = box.first[0]; x < box.first[0] + box.groups[0]; x++)
                        assert_int_equal((z * grid.groups[1] + y) * grid.groups[0] + x, done++);
            if (count && !draw(20))
                cut.step = SIZE_MAX;
        }
        assert_int_equal(done, cede_volume(grid.groups));
        assert_in_range(count, 2, 3 * slices);
    }
    assert_true(cut_count > 1000);
}

TEST(slices_fill_the_device)
{
    struct cede_cut cut;
    struct cede_grid line = grid_of(32, 1, 1), even = grid_of(8, 4, 1), odd = grid_of(3, 8, 1);
    assert_false(cede_grid_cut(&line, 12, 32, &cut));
    assert_true(cede_grid_cut(&line, 12, 2, &cut) && cut.dimension == 0 && cut.step == 2);
    assert_true(cede_grid_cut(&line, 9, 2, &cut) && cut.dimension == 0 && cut.step == 4);
    assert_true(cede_grid_cut(&even, 100, 2, &cut) && cut.dimension == 0 && cut.step == 2);
    assert_true(cede_grid_cut(&odd, 100, 2, &cut) && cut.dimension == 1 && cut.step == 2);
}

RUN(CASE(slices_cover_each_group_once_and_in_order), CASE(slices_fill_the_device))
