// Carrying out a build's steps in its guest.
#pragma once

#include "builder/context.h"
#include "builder/plan.h"

namespace berth::builder {

// Changes the stage's settings, and the guest's disk.
Task<Result<>> RunStep(Context& context, Workshop& shop, const Step& step, records::Stage& stage);

// Gives a new image the user `user`, and makes sure of its own user and folder.
Task<Result<>> Furnish(Workshop& shop, records::Stage& stage);

}  // namespace berth::builder
