"""Operations on the page and queries of it. A `row` is a level's index, or "Ref"."""

# Records the texts that canvases draw, in the global `drawnTexts`.
RECORD_TEXTS_SCRIPT = """window.drawnTexts = new Set();
    CanvasRenderingContext2D.prototype.fillText = (text) => drawnTexts.add(text)"""


def wait_until_ready(page):
    page.evaluate("ready")


def reload_page(page):
    page.reload()
    wait_until_ready(page)


def get_x(page, time):
    """Get the timeline's x coordinate of a time."""
    return page.evaluate("time => timeToX(time)", time)


def get_point(page, time, row=1):
    """Get the screen coordinates of a time in a band."""
    title = page.locator(f"#gutter > [data-short='{row}']")
    title.scroll_into_view_if_needed()
    box = title.bounding_box()
    return page.locator("#bands").bounding_box()["x"] + get_x(page, time), box["y"] + box["height"] / 2


def click_band(page, row, time):
    page.mouse.click(*get_point(page, time, row))


def drag_boundary(page, old_time, new_time, row=1):
    page.mouse.move(*get_point(page, old_time, row))
    page.mouse.down()
    page.mouse.move(*get_point(page, new_time, row), steps=3)
    page.mouse.up()


def get_pixel(page, canvas_id, x, y):
    """Get a pixel's RGBA values after the next frame. Reading from a copy avoids Chromium's readback warning."""
    script = """async ([id, x, y]) => {
        await new Promise(requestAnimationFrame);
        const context = new OffscreenCanvas(1, 1).getContext("2d");
        context.drawImage(document.getElementById(id), -Math.round(x), -Math.round(y));
        return [...context.getImageData(0, 0, 1, 1).data];
    }"""
    return page.evaluate(script, [canvas_id, x, y])


def get_band_color(page, row, time):
    y = get_point(page, time, row)[1] - page.locator("#bands").bounding_box()["y"]
    return "#" + bytes(get_pixel(page, "bands", get_x(page, time), y)[:3]).hex()


def press_keys(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def wait_for_playhead(page, min_time, max_time):
    """Wait until the playhead has been in a range at any time since the previous call."""
    script = """([minTime, maxTime]) => {
        const isReached = playheadTimes.some((time) => minTime <= time && time <= maxTime);
        if (isReached) playheadTimes.length = 0;
        return isReached;
    }"""
    page.wait_for_function(script, arg=[min_time, max_time])


def download_file(page, button, directory):
    """Click a download button, and return the path of the file under its suggested name."""
    with page.expect_download() as event:
        page.click(button)
    path = directory / event.value.suggested_filename
    event.value.save_as(path)
    return path


def get_form(page, level=1):
    """Get a level's starts and labels, such as "0 A, 16 B"."""
    script = "index => state.levels[index].sections.map(({ start, label }) => `${start} ${label}`).join(', ')"
    return page.evaluate(script, level)


def get_functions(page, level=1):
    return page.evaluate("index => state.levels[index].sections.map((section) => section.function)", level)


def get_names(page):
    """Get the values of the name fields."""
    return [field.input_value() for field in page.locator(".name").all()]


def freeze_audio_clock(page):
    """Keep the playhead where it is put during playback, so that a test's result cannot depend on its speed."""
    page.evaluate("void Object.defineProperty(BaseAudioContext.prototype, 'currentTime', { get: () => 0 })")
