/* Preloaded, this answers V4L2's ioctls for an ordinary file that holds one frame, so that FFmpeg's real
 * V4L2 code can be run without a camera. It offers only $FOURCC, and hangs for good on frame 50. */
#include <errno.h>
#include <linux/videodev2.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int ioctl(int descriptor, unsigned long request, void *argument) {
    static unsigned frames;
    struct stat file;
    struct v4l2_buffer *buffer = argument;
    struct v4l2_pix_format *format;
    const char *name = getenv("FOURCC");
    if (_IOC_TYPE(request) != 'V') return syscall(SYS_ioctl, descriptor, request, argument);
    fstat(descriptor, &file);
    switch ((unsigned)request) {
    case VIDIOC_QUERYCAP:
        ((struct v4l2_capability *)argument)->capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING;
        return 0;
    case VIDIOC_G_INPUT:
        *(int *)argument = 0;
        return 0;
    case VIDIOC_G_FMT:
    case VIDIOC_S_FMT:
        format = &((struct v4l2_format *)argument)->fmt.pix;
        if (!format->width) format->width = 640, format->height = 360;
        format->pixelformat = v4l2_fourcc(name[0], name[1], name[2], name[3]);
        return 0;
    case VIDIOC_G_PARM:
        ((struct v4l2_streamparm *)argument)->parm.capture.timeperframe = (struct v4l2_fract){1, 50};
        return 0;
    case VIDIOC_REQBUFS:
        ((struct v4l2_requestbuffers *)argument)->count = 4;
        return 0;
    case VIDIOC_QUERYBUF:
        buffer->length = file.st_size;
        buffer->m.offset = 0;
        return 0;
    case VIDIOC_DQBUF:
        while (frames == 50) pause();
        usleep(20000);
        buffer->index = frames++ % 4;
        buffer->bytesused = file.st_size;
        buffer->timestamp = (struct timeval){0, frames * 19000};
        return 0;
    case VIDIOC_ENUMINPUT:
    case VIDIOC_QBUF:
    case VIDIOC_STREAMON:
    case VIDIOC_STREAMOFF:
        return 0;
    }
    errno = ENOTTY;
    return -1;
}
